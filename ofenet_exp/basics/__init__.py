"""What every layer may use: errors, processes and text."""
