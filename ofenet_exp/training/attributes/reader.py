"""Values from what the writer made of them. Nothing is imported, and no constructor of a user's runs."""

import functools
import inspect
import sys
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.interfaces.rows import Rows
from ofenet_exp.runs.user_modules import is_users
from ofenet_exp.training.attributes.kinds import (
    FROM_TEXT,
    GENERATORS,
    Node,
    Unkeepable,
    named,
    set_generator_state,
)
from ofenet_exp.training.stored_names import python_name

# A policy file may come from anyone, so beside the user's own classes it can make only these.
_FOR_A_POLICY = (
    "builtins.",
    "collections.",
    "types.SimpleNamespace",
    "torch.Size",
    "torch.distributions.",
    "ofenet_exp.interfaces.",
    *map(python_name, GENERATORS),
)


class Reader:
    def __init__(
        self, originals: Mapping[str, Any], content: bytes, device: torch.device, of_a_policy: bool
    ) -> None:
        self._originals, self._content, self._device, self._of_a_policy = (
            originals,
            content,
            device,
            of_a_policy,
        )
        self._made: list[Any] = []

    def value(self, node: Node) -> Any:
        if not isinstance(node, dict):
            return node
        if "same" in node:
            return self._made[node["same"]]
        number, original = len(self._made), self._originals.get(node["was"])
        self._made.append(original)
        if "class" in node:
            fitting = original if python_name(type(original)) == node["class"] else None
            self._made[number] = self._whole(node, fitting, number)
        return self._made[number]

    def _whole(self, node: Node, original: Any, number: int) -> Any:
        match node:
            case {"tensor": facts}:
                return _in_place_of(original, self._tensor(*facts))
            case {"array": facts}:
                array = self._array(*facts)
                return _in_place_of(original, array) if node["class"] == "numpy.ndarray" else array[()]
            case {"objects": items, "shape": shape}:
                return _in_place_of(original, np.fromiter(map(self.value, items), object).reshape(shape))
            case {"bytes": place}:
                return self._content[slice(*place)]
            case {"text": text}:
                return next(read for kind, read in FROM_TEXT.items() if python_name(kind) == node["class"])(
                    text
                )
            case {"rows": items}:
                start, stop, *pieces = map(self.value, items)
                return Rows(start, stop, lambda _: iter(pieces))
            case {"partial": items}:
                function, arguments, keywords = map(self.value, items)
                return functools.partial(function, *arguments, **keywords)
            case {"method": [owner, name]} if inspect.ismethod(
                found := getattr(self.value(owner), name, None)
            ):
                return found
            case {"named": name} if not self._of_a_policy and (found := named(name)):
                return found
            case {"method": [_, name]} | {"named": name}:
                raise Unkeepable(name)
        kind = self._class_of(node) if original is None else type(original)
        if "member" in node:
            return kind[node["member"]]
        if issubclass(kind, tuple | frozenset):
            return getattr(kind, "_make", kind)([self.value(item) for item in node["items"]])
        made = self._made[number] = _empty(kind, node) if original is None else original
        self._fill(made, node)
        return made

    def _fill(self, made: Any, node: Node) -> None:
        """In the writer's order, which numbers the objects."""
        if "generator" in node:
            set_generator_state(made, self.value(node["generator"]))
        if "state" in node:
            made.load_state_dict(self.value(node["state"]))
        if "factory" in node:
            made.default_factory = self.value(node["factory"])
        if "pairs" in node:
            pairs = {self.value(key): self.value(part) for key, part in node["pairs"]}
            made.clear()
            made.update(pairs)
        if "items" in node:
            items = [self.value(item) for item in node["items"]]
            made.clear()
            (made.update if isinstance(made, set) else made.extend)(items)
        for name, part in node.get("attributes", {}).items():
            object.__setattr__(made, name, self.value(part))

    def _class_of(self, node: Node) -> Any:
        name = node["class"]
        kind = self._originals.get(node["class at"]) if "class at" in node else named(name)
        if not isinstance(kind, type):
            raise Unkeepable(name)
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        is_harmless = python_name(kind).startswith(_FOR_A_POLICY) or (file and is_users(file))
        if self._of_a_policy and not is_harmless:
            raise Unkeepable(name)
        return kind

    def _array(self, place: list[int], kind: Any, shape: list[int]) -> np.ndarray:
        fields = kind if isinstance(kind, str) else list(map(tuple, kind))
        return np.frombuffer(self._content[slice(*place)], fields).reshape(shape).copy()

    def _tensor(self, place: list[int], kind: str, shape: list[int], on_cpu: bool) -> Tensor:
        tensor = torch.empty(shape, dtype=FROM_TEXT[torch.dtype](kind))
        tensor.view(-1).view(torch.uint8).copy_(torch.from_numpy(self._array(place, "u1", [-1])))
        return tensor if on_cpu else tensor.to(self._device)


def _in_place_of(original: Any, new: Any) -> Any:
    """Other arrays may be views of the original. One that has not changed may be read-only."""
    if original is None or (original.shape, original.dtype) != (new.shape, new.dtype):
        return new
    if isinstance(new, Tensor):
        new = new.to(original.device)
    if new.dtype == object or not (original == new).all():
        (original.data if isinstance(original, Tensor) else original)[...] = new
    return original


def _empty(kind: Any, node: Node) -> Any:
    if kind is np.random.Generator:
        return np.random.default_rng()
    made = kind() if kind in (*GENERATORS, defaultdict) else kind.__new__(kind)
    if isinstance(made, deque):
        deque.__init__(made, maxlen=node["limit"])
    return made
