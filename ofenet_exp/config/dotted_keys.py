"""Overrides and interpolation on plain nested dicts, since OmegaConf's are too slow for thousands of runs."""

import copy
import re
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ofenet_exp.errors import UsageError

Tree = dict[str, Any]
_REFERENCE = re.compile(r"\$\{([A-Za-z_][\w.]*)\}")


def _parent(tree: Tree, key: str, create: bool) -> tuple[Any, Any]:
    node: Any = tree
    *path, last = key.split(".")
    for name in path:
        node = node.setdefault(name, {}) if create and isinstance(node, dict) else node[name]
    return node, int(last) if isinstance(node, list) else last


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


def assign(tree: Tree, key: str, value: Any) -> None:
    """A dict is merged into a dict, as in Hydra."""
    try:
        node, last = _parent(tree, key, create=True)
        if isinstance(value, dict) and has(tree, key) and isinstance(node[last], dict):
            for name, item in value.items():
                assign(node[last], str(name), item)
        else:
            node[last] = copy.deepcopy(value)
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
