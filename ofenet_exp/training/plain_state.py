"""The state that a user's classes keep in plain attributes: counts, lists, arrays and helper objects."""

import json
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ofenet_exp.errors import UsageError
from ofenet_exp.training.plain_values import Reader, Unkeepable, Writer
from ofenet_exp.training.stored_names import stored_key

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_NOT_USERS = ("ofenet_exp", "torch", "abc", "builtins", "typing")


def _users_modules(root: nn.Module) -> dict[str, nn.Module]:
    return {
        prefix: module
        for prefix, module in root.named_modules()
        if any(kind.__module__.partition(".")[0] not in _NOT_USERS for kind in type(module).__mro__)
    }


def _attributes(root: nn.Module) -> Iterator[tuple[str, Any]]:
    """By the key under which each is stored."""
    for prefix, module in _users_modules(root).items():
        left_out = {*_OF_EVERY_MODULE, *getattr(module, "not_checkpointed", ())}
        for name, value in vars(module).items():
            if name not in left_out and not hasattr(value, "state_dict"):
                yield stored_key(root, f"{prefix}.{name}".lstrip(".")), value


def _stored_anyway(root: nn.Module) -> dict[str, Any]:
    found = {**dict(root.named_modules()), **dict(root.named_parameters()), **dict(root.named_buffers())}
    for prefix, module in root.named_modules():
        found |= {f"{prefix}.{n}": part for n, part in vars(module).items() if hasattr(part, "state_dict")}
    return {f"@{stored_key(root, key.lstrip('.'))}": value for key, value in found.items()}


class PlainState:
    """Made right after `root`, to remember what its constructor gave. Only what differs from that is kept."""

    def __init__(self, root: nn.Module) -> None:
        self._root = root
        self._originals = _stored_anyway(root) if _users_modules(root) else {}
        self._opaque = dict.fromkeys(self._originals, 0)
        stored = set(map(id, self._originals.values()))
        self._digests: dict[str, int] = {}
        for key, value in _attributes(root):
            self._digests[key] = self._digest(writer := Writer(self._originals, None, stored), key, value)
            self._opaque |= writer.opaque

    @staticmethod
    def _digest(writer: Writer, key: str, value: Any) -> int:
        return zlib.crc32(json.dumps(writer.node(value, key)).encode(), zlib.crc32(writer.content))

    def changes(self, twin: nn.Module | None = None) -> Tensor | None:
        """As bytes, or None. `twin` stands in for the root, whose structure it has."""
        root = self._root if twin is None else twin
        if not (attributes := dict(_attributes(root))):
            return None
        stored = _stored_anyway(root)
        known = (
            self._originals | stored,
            self._opaque | dict.fromkeys(stored, 0),
            set(map(id, stored.values())),
        )
        writer, nodes = Writer(*known), {}
        for key, value in attributes.items():
            try:
                if key not in self._digests or self._digest(Writer(*known), key, value) != self._digests[key]:
                    self._digests.pop(key, None)  # it is not compared again
                    nodes[key] = writer.node(value, key)
            except (Unkeepable, RecursionError) as error:
                raise UsageError(
                    f"{type(root).__name__}.{key} holds a {error}, which a checkpoint cannot keep, so a "
                    "resumed run would differ. Keep its state in numbers, arrays and containers, or give it "
                    "state_dict and load_state_dict. If training does not depend on it, add to its class: "
                    f'not_checkpointed = ("{key.rpartition(".")[2]}",)'
                ) from None
        content = json.dumps(nodes).encode() + b"\0" + writer.content
        return torch.from_numpy(np.frombuffer(content, np.uint8).copy()) if nodes else None

    def apply(self, changes: Tensor | None, device: torch.device) -> None:
        if changes is None or not (modules := _users_modules(self._root)):
            return
        text, _, content = changes.numpy().tobytes().partition(b"\0")
        reader = Reader(self._originals | _stored_anyway(self._root), content, device)
        owners = {stored_key(self._root, prefix): module for prefix, module in modules.items()}
        for key, node in json.loads(text).items():
            prefix, _, name = key.rpartition(".")
            try:
                value = reader.value(node)
            except Unkeepable as missing:
                raise UsageError(
                    f"the stored {key} holds a {missing}, and no imported module has that class. Put it back."
                ) from None
            if (owner := owners.get(prefix)) is not None:
                renamed = {stored: own for own, stored in getattr(owner, "stored_as", {}).items()}
                vars(owner)[renamed.get(name, name)] = value
