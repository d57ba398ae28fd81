"""Sweeps on a SLURM cluster: the submitting side, and the process that each job runs."""
