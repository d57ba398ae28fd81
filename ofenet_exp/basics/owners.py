"""Whose code a class or a function is."""

from typing import Any


def _package_of(code: Any) -> str:
    return str(getattr(code, "__module__", "")).partition(".")[0]


def is_built_in(code: Any) -> bool:
    """A user's subclass is not, since it may have changed anything."""
    return _package_of(code) == "ofenet_exp"


def is_users(code: Any) -> bool:
    return not is_built_in(code) and _package_of(code) != "torch"
