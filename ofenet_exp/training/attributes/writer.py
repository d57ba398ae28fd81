"""Python values as JSON, with their arrays' bytes beside it.

An object that a constructor made is known by its path, and is filled in place, since others may refer to it.
"""

import contextlib
import enum
import functools
import inspect
import pickle
import zlib
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.interfaces.rows import Rows
from ofenet_exp.nets.optimizer import Optimizer
from ofenet_exp.training.attributes.kinds import (
    FROM_TEXT,
    GENERATORS,
    Node,
    Unkeepable,
    generator_state,
    has_state_dict,
    named,
)
from ofenet_exp.training.stored_names import python_name

# Objects of these packages write or wait, and hold nothing that training depends on.
_OUTLETS = ("_io.", "logging.", "tqdm.", "wandb.", "tensorboard", "torch.utils.tensorboard.")
_LOCKS = ("_thread.", "threading.")
_ONLY_FOR_LEARNING = (Optimizer, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)
_EXPORTED = "(state)"  # the path of what an object exports, which is no part of it


@dataclass
class Originals:
    """What a constructor made, by path."""

    objects: dict[str, Any] = field(default_factory=dict)
    digests: dict[str, int] = field(default_factory=dict)  # of those whose parts cannot be read


def is_left_out(value: Any, of_a_policy: bool) -> bool:
    return python_name(type(value)).startswith(_OUTLETS) or (
        of_a_policy and isinstance(value, _ONLY_FOR_LEARNING)
    )


def _digest_of_opaque(value: Any) -> int:
    with contextlib.suppress(Exception):  # an extension's class may raise anything
        return 0 if callable(value) else zlib.crc32(pickle.dumps(value))
    return 0


def _likeness(value: Any) -> tuple[type, Any]:
    return type(value), value.__qualname__ if inspect.isroutine(value) or inspect.isclass(value) else None


def _own_attributes(value: Any) -> dict[str, Any] | None:
    """Its `__dict__` and its slots, if it can have either."""
    if not (type(value).__dictoffset__ or hasattr(type(value), "__slots__")):
        return None
    state: Any = None
    with contextlib.suppress(TypeError):  # its base class is an extension's
        state = object.__getstate__(value)
    return {
        k: v for part in (state if isinstance(state, tuple) else [state]) for k, v in dict(part or {}).items()
    }


class Writer:
    """`stored` has the ids of what a file holds anyway.

    One that `records` fills `originals`. For a policy, they are a copy's, and are matched by their paths.
    """

    def __init__(
        self, originals: Originals, stored: Collection[int], of_a_policy: bool, records: bool = False
    ) -> None:
        self._originals, self._stored, self._of_a_policy, self._records = (
            originals,
            stored,
            of_a_policy,
            records,
        )
        self._paths = {id(value): path for path, value in originals.objects.items()}
        self._seen: dict[int, tuple[int, Any]] = {}  # holding the object keeps its id from being used again
        self.content = bytearray()

    def node(self, value: Any, path: str) -> Node:
        if type(value) in (type(None), bool, int, float, str):
            return value
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][0]}
        self._seen[id(value)] = (len(self._seen), value)
        kind, was = python_name(type(value)), self._original_of(value, path)
        if (
            id(value) in self._stored
            or is_left_out(value, self._of_a_policy)
            or (was and kind.startswith(_LOCKS))
        ):
            return {"was": was}
        if not kind.startswith(_LOCKS) and (parts := self._parts(value, path, was)):
            return {"class": kind, "was": was, **parts}
        if self._records:
            self._originals.digests[was or path] = _digest_of_opaque(value)
            return {"was": was}
        was = was or self._twin_at(path, value)  # a function that is made again is as good as the first
        if (
            not was
            or isinstance(value, Iterator)
            or self._originals.digests.get(was) != _digest_of_opaque(value)
        ):
            raise Unkeepable(kind)
        return {"was": was}

    def _twin_at(self, path: str, value: Any) -> str | None:
        objects = self._originals.objects
        return path if path in objects and _likeness(objects[path]) == _likeness(value) else None

    def _original_of(self, value: Any, path: str) -> str | None:
        if self._records and id(value) not in self._paths and not path.startswith(_EXPORTED):
            self._originals.objects[path], self._paths[id(value)] = value, path
        return self._paths.get(id(value)) or (self._twin_at(path, value) if self._of_a_policy else None)

    def _parts(self, value: Any, path: str, was: str | None) -> dict[str, Any] | None:
        """None where they cannot be read, or could not be put together again."""
        if isinstance(value, Tensor):
            flat = torch.empty(value.numel(), dtype=value.dtype).copy_(value.detach().flatten())
            data = self._place(flat.view(torch.uint8).numpy().tobytes())
            return {"tensor": [data, str(value.dtype), value.shape, value.is_cpu]}
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype == object:
                return {"objects": self._items(value.flat, path), "shape": value.shape}
            kind = np.lib.format.dtype_to_descr(value.dtype)
            return (
                None
                if value.dtype.hasobject
                else {"array": [self._place(value.tobytes()), kind, value.shape]}
            )
        if isinstance(value, bytes):
            return {"bytes": self._place(value)}
        if type(value) in FROM_TEXT:
            return {"text": str(value)}
        if isinstance(value, Rows):
            return {"rows": self._items([value.start, value.stop, *value.pieces(value.start)], _EXPORTED)}
        if isinstance(value, GENERATORS):
            return {"generator": self.node(generator_state(value), _EXPORTED)}
        if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
            return None if was else self._reference(value, path)
        if has_state_dict(value):
            return {"state": self.node(value.state_dict(), _EXPORTED)} if was else None
        if isinstance(value, functools.partial):
            return {"partial": self._items([value.func, value.args, value.keywords], path)}
        parts = self._contents(value, path, was)
        return parts and parts | self._class_of(value, was)

    def _reference(self, value: Any, path: str) -> dict[str, Any] | None:
        if inspect.ismethod(value):
            return {"method": [self.node(value.__self__, f"{path}.__self__"), value.__name__]}
        name = f"{getattr(value, '__module__', '')}.{getattr(value, '__name__', '')}"
        return {"named": name} if named(name) is value and not self._of_a_policy else None

    def _contents(self, value: Any, path: str, was: str | None) -> dict[str, Any] | None:
        if isinstance(value, enum.Enum):
            return {"member": value.name}
        parts: dict[str, Any] = {}
        if isinstance(value, defaultdict) and not was:
            parts["factory"] = self.node(value.default_factory, f"{path}.default_factory")
        if isinstance(value, dict):
            parts["pairs"] = [
                [self.node(k, f"{path}/key{k}"), self.node(v, f"{path}/{k}")] for k, v in value.items()
            ]
        elif isinstance(value, list | tuple | deque | set | frozenset):
            parts["items"] = self._items(value, path)
            parts["limit"] = value.maxlen if isinstance(value, deque) else None
        if not isinstance(value, Iterator | tuple) and (own := _own_attributes(value)) is not None:
            parts["attributes"] = {name: self.node(part, f"{path}.{name}") for name, part in own.items()}
        return parts or None

    def _class_of(self, value: Any, was: str | None) -> dict[str, str]:
        """A constructor may have made the class itself, as with `namedtuple`."""
        if made_at := self._paths.get(id(type(value))):
            return {"class at": made_at}
        is_filled = was and not isinstance(value, tuple | frozenset | enum.Enum)
        if not (is_filled or self._records or named(python_name(type(value))) is type(value)):
            raise Unkeepable(python_name(type(value)))
        return {}

    def _items(self, items: Any, path: str) -> list[Node]:
        return [self.node(item, f"{path}/{number}") for number, item in enumerate(items)]

    def _place(self, data: bytes) -> list[int]:
        self.content += data
        return [len(self.content) - len(data), len(self.content)]
