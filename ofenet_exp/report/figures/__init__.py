"""A report's pictures."""
