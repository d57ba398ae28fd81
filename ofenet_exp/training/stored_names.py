"""The names under which classes and attributes are stored, which outlast their names in Python.

A class says `stored_name = "old_module.OldClass"`, and any module `stored_as = {"attribute": "old_name"}`.
"""

from collections.abc import Mapping
from typing import Any

from torch import nn


def python_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def stored_name(kind: type) -> str:
    """Never inherited, since a subclass is another method."""
    return vars(kind).get("stored_name") or python_name(kind)


def stored_key(root: nn.Module, key: str) -> str:
    """Of a dotted path of attributes, as `state_dict` gives them."""
    owner: Any = root
    words = []
    for name in key.split("."):
        words.append(getattr(owner, "stored_as", {}).get(name, name))
        owner = getattr(owner, name, None)
    return ".".join(words)


def stored_weights(module: nn.Module) -> dict[str, Any]:
    return {stored_key(module, key): value for key, value in module.state_dict().items()}


def load_weights(module: nn.Module, stored: Mapping[str, Any]) -> None:
    own = {stored_key(module, key): key for key in module.state_dict()}
    module.load_state_dict({own.get(key, key): value for key, value in stored.items()})
