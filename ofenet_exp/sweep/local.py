"""Launchers' YAML files name the class by this path."""

from ofenet_exp.launchers.local import LocalLauncher as LocalLauncher
