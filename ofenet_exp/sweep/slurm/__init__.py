"""The names by which YAML files and queued jobs know `launchers.slurm`."""
