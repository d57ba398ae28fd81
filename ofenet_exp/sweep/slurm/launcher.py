"""Launchers' YAML files name the class by this path."""

from ofenet_exp.launchers.slurm.launcher import SlurmLauncher as SlurmLauncher
