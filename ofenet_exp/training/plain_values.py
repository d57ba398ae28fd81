"""Python values as JSON, with their arrays' bytes beside it. Reading them back imports and runs nothing.

An object that a constructor made is known by its path, and is filled in place, since others may refer to it.
"""

import contextlib
import enum
import pickle
import random
import sys
import zlib
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.training.stored_names import python_name

# Objects of these packages write or wait, and hold nothing that training depends on.
_OUTLETS = (
    "_io.",
    "_thread.",
    "threading.",
    "queue.",
    "logging.",
    "tqdm.",
    "wandb.",
    "tensorboard",
    "torch.utils.tensorboard.",
)
_GENERATORS = (np.random.Generator, np.random.RandomState, torch.Generator, random.Random)
_MADE_TO_BE_READ = "(state)"  # the path of what an object exports, which is no part of it
Node = Any


class Unkeepable(Exception):
    """Its text is the name of the value's class."""


def _generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def _digest_of_opaque(value: Any) -> int:
    with contextlib.suppress(Exception):  # an extension's class may raise anything
        return 0 if callable(value) else zlib.crc32(pickle.dumps(value))
    return 0


class Writer:
    """`originals` has the constructor's objects by path, and `opaque` the digests of those without parts.

    Without `opaque`, the writer fills both. `stored` has the ids of what a checkpoint holds anyway.
    """

    def __init__(
        self, originals: dict[str, Any], opaque: dict[str, int] | None, stored: Collection[int]
    ) -> None:
        self._originals, self._first, self._stored = originals, opaque is None, stored
        self._paths = {id(value): path for path, value in originals.items()}
        self._seen: dict[int, tuple[int, Any]] = {}  # holding the object keeps its id from being used again
        self.opaque, self.content = opaque or {}, bytearray()

    def node(self, value: Any, path: str) -> Node:
        if type(value) in (type(None), bool, int, float, str):
            return value
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][0]}
        self._seen[id(value)] = (len(self._seen), value)
        if self._first and id(value) not in self._paths and not path.startswith(_MADE_TO_BE_READ):
            self._originals[path], self._paths[id(value)] = value, path
        kind, was = python_name(type(value)), self._paths.get(id(value))
        if kind.startswith(_OUTLETS):
            return {"was": was}
        if id(value) not in self._stored and (parts := self._parts(value, path, was is not None)):
            return {"class": kind, "was": was, **parts}
        was = was or path  # a copy of a function or a device is as good as the original
        digest = 0 if id(value) in self._stored else _digest_of_opaque(value)
        if self._first:
            self.opaque[was] = digest
        elif isinstance(value, Iterator) or self.opaque.get(was) != digest or not self._is_like(value, was):
            raise Unkeepable(kind)
        return {"was": was}

    def _is_like(self, value: Any, path: str) -> bool:
        """Functions are told apart by their names."""
        return len({(type(v), getattr(v, "__qualname__", "")) for v in (value, self._originals[path])}) == 1

    def _parts(self, value: Any, path: str, is_original: bool) -> dict[str, Any] | None:
        if isinstance(value, Tensor):
            flat = value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy()
            kind = str(value.dtype).removeprefix("torch.")
            return {"tensor": [self._place(flat.tobytes()), kind, value.shape, value.is_cpu]}
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OV":
            return {"array": [self._place(value.tobytes()), value.dtype.str, value.shape]}
        if isinstance(value, bytes):
            return {"bytes": self._place(value)}
        if isinstance(value, enum.Enum):
            return {"member": value.name}
        if isinstance(value, _GENERATORS):
            return {"generator": self.node(_generator_state(value), _MADE_TO_BE_READ)}
        if isinstance(value, type | ModuleType) or hasattr(value, "__qualname__"):
            return None
        if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
            return {"state": self.node(value.state_dict(), _MADE_TO_BE_READ)} if is_original else None
        if isinstance(value, dict):
            pairs = [[self.node(k, f"{path}/key{k}"), self.node(v, f"{path}/{k}")] for k, v in value.items()]
            factory = getattr(value, "default_factory", None)
            if factory and not (is_original or isinstance(factory, type)):
                return None
            return {"pairs": pairs, "factory": python_name(factory) if isinstance(factory, type) else None}
        if isinstance(value, list | tuple | deque | set | frozenset):
            items = [self.node(item, f"{path}/{number}") for number, item in enumerate(value)]
            return {"items": items, "limit": getattr(value, "maxlen", None)}
        if hasattr(value, "__dict__") and not isinstance(value, Iterator):
            return {"attributes": {name: self.node(v, f"{path}.{name}") for name, v in vars(value).items()}}
        return None

    def _place(self, data: bytes) -> list[int]:
        self.content += data
        return [len(self.content) - len(data), len(self.content)]


def _class_named(name: str) -> Any:
    """Only among the modules that are imported already."""
    words = name.split(".")
    for length in range(len(words) - 1, 0, -1):
        found: Any = sys.modules.get(".".join(words[:length]))
        for word in words[length:]:
            found = getattr(found, word, None)
        if isinstance(found, type):
            return found
    raise Unkeepable(name)


class Reader:
    def __init__(self, originals: Mapping[str, Any], content: bytes, device: torch.device) -> None:
        self._originals, self._content, self._device = originals, content, device
        self._made: list[Any] = []

    def value(self, node: Node) -> Any:
        if not isinstance(node, dict):
            return node
        if "same" in node:
            return self._made[node["same"]]
        number, original = len(self._made), self._originals.get(node["was"])
        self._made.append(original)
        if "class" in node:
            fits = python_name(type(original)) == node["class"]
            self._made[number] = self._filled(node, original if fits else None, number)
        return self._made[number]

    def _filled(self, node: Node, original: Any, number: int) -> Any:
        if "tensor" in node or "array" in node:
            new = self._tensor(*node["tensor"]) if "tensor" in node else self._array(*node["array"])
            if node["class"].startswith("numpy.") and node["class"] != "numpy.ndarray":
                return new[()]
            if original is None or original.shape != new.shape:
                return new
            if not (original == new).all():  # an array that has not changed may be read-only
                (original.data if "tensor" in node else original)[...] = new
            return original
        if "bytes" in node:
            return self._content[slice(*node["bytes"])]
        kind = _class_named(node["class"]) if original is None else type(original)
        if "member" in node:
            return kind[node["member"]]
        if issubclass(kind, tuple | frozenset):
            return getattr(kind, "_make", kind)([self.value(item) for item in node["items"]])
        made = self._made[number] = self._empty(kind, node) if original is None else original
        if "generator" in node:
            _set_generator_state(made, self.value(node["generator"]))
        elif "state" in node:
            made.load_state_dict(self.value(node["state"]))
        elif "attributes" in node:
            vars(made).update({name: self.value(part) for name, part in node["attributes"].items()})
        else:
            pairs = {self.value(key): self.value(part) for key, part in node.get("pairs", ())}
            items = [self.value(item) for item in node["items"]] if "items" in node else pairs
            made.clear()
            (made.extend if isinstance(made, list | deque) else made.update)(items)
        return made

    @staticmethod
    def _empty(kind: Any, node: Node) -> Any:
        if kind is np.random.Generator:
            return np.random.default_rng()
        if kind is deque:
            return deque(maxlen=node["limit"])
        if kind is defaultdict:
            return defaultdict(node["factory"] and _class_named(node["factory"]))
        return kind() if kind in _GENERATORS else kind.__new__(kind)

    def _array(self, place: list[int], kind: str, shape: list[int]) -> np.ndarray:
        return np.frombuffer(self._content[slice(*place)], kind).reshape(shape).copy()

    def _tensor(self, place: list[int], kind: str, shape: list[int], on_cpu: bool) -> Tensor:
        tensor = torch.empty(shape, dtype=getattr(torch, kind))
        tensor.view(-1).view(torch.uint8).copy_(torch.from_numpy(self._array(place, "u1", [-1])))
        return tensor if on_cpu else tensor.to(self._device)
