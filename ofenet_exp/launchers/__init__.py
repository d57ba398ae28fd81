"""Where a plan's runs train: a pool on this machine, or SLURM."""
