"""Overrides and interpolation on plain nested dicts, since OmegaConf's are too slow for thousands of runs."""

import copy
import os
import re
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs.identity import show

Tree = dict[str, Any]
_VARIABLE = re.compile(r"\$\{oc\.env:(\w+),null\}")
_REFERENCE = re.compile(r"\$\{([A-Za-z_][\w.]*)\}")


def _key_in(node: Any, name: str) -> Any:
    """A dotted key is text, while a file's mapping may have numbers or booleans for keys."""
    if isinstance(node, list):
        return int(name)
    if not isinstance(node, dict) or name in node:
        return name
    numbered = node and all(type(key) is int for key in node) and re.fullmatch(r"-?\d+", name)
    return int(name) if numbered else next((key for key in node if show(key) == name), name)


def _parent(tree: Tree, key: str, create: bool) -> tuple[Any, Any]:
    node: Any = tree
    *path, last = key.split(".")
    for name in path:
        own = _key_in(node, name)
        node = node.setdefault(own, {}) if create and isinstance(node, dict) else node[own]
    return node, _key_in(node, last)


def lookup(tree: Tree, key: str) -> Any:
    try:
        node, last = _parent(tree, key, create=False)
        return node[last]
    except (TypeError, ValueError, IndexError):
        raise KeyError(key) from None


def has(tree: Tree, key: str) -> bool:
    try:
        lookup(tree, key)
    except KeyError:
        return False
    return True


def _merge(node: Any, key: Any, value: Any) -> None:
    present = node.get(key) if isinstance(node, dict) else node[key]
    if isinstance(value, dict) and isinstance(present, dict):
        for name, item in value.items():
            _merge(present, _key_in(present, name) if isinstance(name, str) else name, item)
    else:
        node[key] = copy.deepcopy(value)


def assign(tree: Tree, key: str, value: Any) -> None:
    """A dict is merged into a dict, as in Hydra."""
    try:
        _merge(*_parent(tree, key, create=True), value)
    except (TypeError, ValueError, IndexError):
        raise UsageError(f"{key}: {key.rpartition('.')[0]} has no such part. Set it as a whole.") from None


def override(tree: Tree, key: str, value: Any) -> None:
    """To set a part of a reference, such as `agent.hidden.0`, its value first takes its place."""
    if followed(tree, container := key.rpartition(".")[0]):
        assign(tree, container, lookup(resolve(tree), container))
    assign(tree, key, value)


def delete(tree: Tree, key: str) -> None:
    if not has(tree, key):
        raise UsageError(f"~{key}: there is no such key to delete. Check its spelling.")
    node, last = _parent(tree, key, create=False)
    del node[last]


def _source_of(value: Any) -> str | None:
    match = _REFERENCE.fullmatch(value) if isinstance(value, str) else None
    return match[1] if match else None


def followed(tree: Tree, key: str) -> str | None:
    """The key that this one follows, if its value is such as `${optim.lr}`."""
    return _source_of(lookup(tree, key)) if has(tree, key) else None


def resolve(tree: Tree) -> Tree:
    def resolved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: resolved(item) for key, item in value.items()}
        if isinstance(value, list):
            return [resolved(item) for item in value]
        if isinstance(value, str) and "${" in value:
            if variable := _VARIABLE.fullmatch(value):
                return os.environ.get(variable[1])
            return resolved(lookup(tree, _source_of(value) or value))
        return value

    try:
        return resolved(tree)
    except (KeyError, RecursionError):
        pass  # anything beyond a plain reference is OmegaConf's to resolve, or to explain
    try:
        return OmegaConf.to_container(OmegaConf.create(tree), resolve=True)  # type: ignore[return-value]
    except OmegaConfBaseException as error:
        cause = str(error).splitlines()[0]
        raise UsageError(f"{error.full_key}: {cause}. Correct the ${{...}} in its value.") from None
