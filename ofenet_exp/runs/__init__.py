"""A run on disk: its identity, status, metrics and checkpoints."""
