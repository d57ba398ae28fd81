"""Experience outside a run: reading it from files and from other runs, and writing it as a dataset."""
