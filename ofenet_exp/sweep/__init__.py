"""From a command line to finished runs: composing, checking, planning and launching."""
