"""A report's page, tables and CSV files."""
