"""Launchers' YAML files name the class by this path."""

from ofenet_exp.launchers.local import LocalLauncher

__all__ = ["LocalLauncher"]
