"""Learning algorithms, one file for the mathematics of each."""
