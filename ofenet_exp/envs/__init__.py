"""Building, checking and restoring environments."""
