"""Which attributes of an agent or a policy differ from what its constructor gave, and putting them back."""

import json
import zlib
from abc import ABC
from collections.abc import Iterator
from typing import Any, Generic

import numpy as np
import torch
from torch import Tensor, nn

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.owners import is_users
from ofenet_exp.training.attributes.kinds import Unkeepable, has_state_dict
from ofenet_exp.training.attributes.reader import Reader
from ofenet_exp.training.attributes.writer import Originals, Writer, is_left_out
from ofenet_exp.training.state import stateful_parts
from ofenet_exp.training.stored_names import stored_key

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_PYTHONS_BASES = (object, ABC, Generic)
_FROZEN = "(frozen)"  # stands among a module's attributes for its parameters that take no gradient
_DELETED = {"deleted": True}


def _has_users_class(module: nn.Module) -> bool:
    return any(is_users(kind) for kind in type(module).__mro__ if kind not in _PYTHONS_BASES)


def _attributes(root: nn.Module, of_a_policy: bool) -> Iterator[tuple[str, Any]]:
    """By the key under which each is stored. Of a built-in module, only the numbers that a user may set."""
    for prefix, module in root.named_modules():
        left_out = {*_OF_EVERY_MODULE, *getattr(module, "not_checkpointed", ())}
        left_out |= set(getattr(module, "replayed", ()))
        own = vars(module) | {name: module._buffers[name] for name in module._non_persistent_buffers_set}
        if not _has_users_class(module):
            own = {name: value for name, value in own.items() if isinstance(value, int | float | str)}
        if not of_a_policy:
            own = {name: value for name, value in own.items() if not has_state_dict(value)}
            own[_FROZEN] = " ".join(
                n for n, p in module.named_parameters(recurse=False) if not p.requires_grad
            )
        for name, value in own.items():
            if name not in left_out:
                yield stored_key(root, f"{prefix}.{name}".lstrip(".")), value


def _stored_anyway(root: nn.Module, of_a_policy: bool) -> dict[str, Any]:
    found = dict(root.named_modules()) | root.state_dict(keep_vars=True)
    parts = {} if of_a_policy else stateful_parts(root)
    return {f"@{key}": v for key, v in ({stored_key(root, k): v for k, v in found.items()} | parts).items()}


class PlainState:
    """Made right after `root`, to remember what its constructor gave.

    A checkpoint holds an agent's optimisers and buffers by themselves. A policy's file holds only weights.
    """

    def __init__(self, root: nn.Module, of_a_policy: bool = False) -> None:
        self._root, self._of_a_policy = root, of_a_policy
        self._is_needed = any(map(_has_users_class, root.modules()))
        self._stored = _stored_anyway(root, of_a_policy) if self._is_needed else {}
        self._originals, stored = Originals(dict(self._stored)), set(map(id, self._stored.values()))
        self._digests: dict[str, int | None] = {
            key: _digest(Writer(self._originals, stored, of_a_policy, records=True), key, value)
            for key, value in (_attributes(root, of_a_policy) if self._is_needed else ())
        }

    def changes(self, twin: nn.Module | None = None) -> Tensor | None:
        """As bytes, or None. A `twin` stands in for the root: the trained policy, of which that is a copy."""
        if not self._is_needed:
            return None
        root = self._root if twin is None else twin
        stored, attributes = (
            _stored_anyway(root, self._of_a_policy),
            dict(_attributes(root, self._of_a_policy)),
        )
        if late := [key for key in stored if key not in self._stored and twin is None]:
            raise UsageError(
                f"{type(root).__name__}.{late[0][1:]} was made after the constructor, so a resumed run would "
                "lack it. Make it in the constructor."
            )
        originals = Originals(self._originals.objects | stored, self._originals.digests)
        known = originals, set(map(id, stored.values())), self._of_a_policy
        writer, nodes = (
            Writer(*known),
            dict.fromkeys(sorted(self._digests.keys() - attributes.keys()), _DELETED),
        )
        for key, value in attributes.items():
            if is_left_out(value, self._of_a_policy):
                continue
            try:
                if (
                    self._digests.get(key) is None
                    or _digest(Writer(*known), key, value) != self._digests[key]
                ):
                    nodes[key] = writer.node(value, key)
                    self._digests |= {key: None} if key in self._digests else {}  # it is not compared again
            except (Unkeepable, RecursionError) as error:
                raise _cannot_keep(root, key, error) from None
        content = json.dumps(nodes).encode() + b"\0" + writer.content
        return torch.from_numpy(np.frombuffer(content, np.uint8).copy()) if nodes else None

    def apply(self, changes: Tensor | None, device: torch.device) -> None:
        if changes is None or not self._is_needed:
            return
        text, _, content = changes.numpy().tobytes().partition(b"\0")
        reader = Reader(self._originals.objects, content, device, self._of_a_policy)
        owners = {stored_key(self._root, prefix): module for prefix, module in self._root.named_modules()}
        for key, node in json.loads(text).items():
            prefix, _, name = key.rpartition(".")
            try:
                value = _DELETED if node == _DELETED else reader.value(node)
            except Unkeepable as missing:
                raise UsageError(
                    f"the stored {key} holds a {missing}, which cannot be made here. Put that class back, or "
                    "list the attribute in not_checkpointed and train again."
                ) from None
            if (owner := owners.get(prefix)) is not None:
                renamed = {stored: own for own, stored in getattr(owner, "stored_as", {}).items()}
                _set(owner, renamed.get(name, name), value)


def _digest(writer: Writer, key: str, value: Any) -> int:
    return zlib.crc32(json.dumps(writer.node(value, key)).encode(), zlib.crc32(writer.content))


def _set(module: nn.Module, name: str, value: Any) -> None:
    place = module._buffers if name in module._buffers else vars(module)
    if name == _FROZEN:
        for own, parameter in module.named_parameters(recurse=False):
            parameter.requires_grad_(own not in value.split())
    elif value is _DELETED:
        place.pop(name, None)
    else:
        place[name] = value


def _cannot_keep(root: nn.Module, key: str, kind: Exception) -> UsageError:
    return UsageError(
        f"{type(root).__name__}.{key} holds a {kind}, which cannot be stored, so a resumed run or a saved "
        "policy would differ. Keep its state in numbers, arrays and containers, or give it state_dict and "
        "load_state_dict. If nothing depends on it, add to its class: "
        f'not_checkpointed = ("{key.rpartition(".")[2]}",)'
    )
