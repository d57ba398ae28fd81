"""An agent's state at one moment: to go back to, and to see what a step changes."""

import inspect
from collections import deque
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from ofenet_exp.buffers.ring import Ring
from ofenet_exp.interfaces.tally import Tally
from ofenet_exp.nets.generators import GlobalGenerators
from ofenet_exp.nets.optimizer import Optimizer

_CONTAINERS = (dict, list, set, deque, np.ndarray)
_KNOWN = (Tensor, Optimizer, Ring, Tally)
_TORCH_TABLES = ("_modules", "_parameters", "_buffers")


def contents(thing: Any, path: str, seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    """Each tensor, known part and Python container that can be reached from `thing`, with its name."""
    seen = set() if seen is None else seen
    if id(thing) in seen or isinstance(thing, ModuleType | type) or inspect.isroutine(thing):
        return
    seen.add(id(thing))
    if isinstance(thing, _KNOWN + _CONTAINERS):
        yield path, thing
    if isinstance(thing, Ring):
        seen.add(id(thing.table))
        yield from contents(vars(thing), path, seen)
    elif isinstance(thing, dict):
        for key, value in thing.items():
            yield from contents(value, path if key in _TORCH_TABLES else f"{path}.{key}", seen)
    elif isinstance(thing, list | tuple | deque):
        for index, value in enumerate(thing):
            yield from contents(value, f"{path}.{index}", seen)
    elif not isinstance(thing, _KNOWN) and hasattr(thing, "__dict__"):
        yield from contents(vars(thing), path, seen)


def _same(now: Any, before: Any) -> bool:
    if isinstance(now, np.ndarray):
        return now.tobytes() == before.tobytes()
    return now is before or (
        isinstance(now, int | float | str) and type(now) is type(before) and now == before
    )


def _changes(now: Any, before: Any, path: str) -> Iterator[str]:
    if isinstance(now, dict):
        yield from (f"{path}.{key}" for key in {**before, **now} if not _kept(key, now, before))
    elif isinstance(now, np.ndarray):
        yield from [path] * (not _same(now, before))
    elif len(now) != len(before) or not all(map(_same, now, before)):
        yield path


def _kept(key: Any, now: dict[Any, Any], before: dict[Any, Any]) -> bool:
    return key in now and key in before and _same(now[key], before[key])


class Snapshot:
    """`rows` is the most that will be added to a replay buffer, whose whole table is too large to copy."""

    def __init__(self, agent: nn.Module, device: torch.device, rows: int) -> None:
        self._things = list(contents(agent, "agent"))
        self._generators = GlobalGenerators(device)
        self._random = self._generators.state_dict()
        self.counts = {tally: tally.count for _, tally in self._of(Tally)}
        self._containers = [(path, each, each.copy()) for path, each in self._of(_CONTAINERS)]
        self._slots = [(path, ring, ring.slots_from(0, rows)) for path, ring in self._of(Ring)]
        self._rows = [ring.table[slots] for _, ring, slots in self._slots]
        self._values = {id(tensor): tensor.detach().clone() for _, tensor in self._tensors()}

    def _of(self, kind: Any) -> list[tuple[str, Any]]:
        return [(path, thing) for path, thing in self._things if isinstance(thing, kind)]

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        yield from self._of(Tensor)
        for path, optimizer in self._of(Optimizer):
            for index, tensor in enumerate(tree_leaves(list(optimizer.engine.state.values()))):
                yield f"{path}.state.{index}", tensor

    def present_values(self) -> list[tuple[str, Tensor]]:
        rows = [(path, ring.table[slots]) for path, ring, slots in self._slots]
        return [*((path, tensor.detach().clone()) for path, tensor in self._tensors()), *rows]

    def changed_in_python(self) -> list[str]:
        """What has changed since, and would stand still in a graph."""
        now = self._generators.state_dict()
        on_host = {"python": "Python's generator", "numpy": "NumPy's generator"}
        on_host |= {"torch": "the CPU's generator"} if now["cuda"] is not None else {}
        drawn = [
            name
            for key, name in on_host.items()
            if not all(map(np.array_equal, tree_leaves(now[key]), tree_leaves(self._random[key])))
        ]
        return [
            *(name for path, each, copy in self._containers for name in _changes(each, copy, path)),
            *drawn,
        ]

    def restore_counts(self) -> None:
        for tally, count in self.counts.items():
            tally.count = count

    def restore(self) -> None:
        """In place, since a graph holds addresses. An optimiser's state that is new starts at zero."""
        self.restore_counts()
        self._generators.load_state_dict(self._random)
        for path, container, copy in self._containers:
            if any(_changes(container, copy, path)):
                _refill(container, copy)
        for _, tensor in self._tensors():
            if id(tensor) not in self._values:
                tensor.zero_()
            elif not torch.equal(tensor, self._values[id(tensor)]):  # a constant may be an expanded view
                tensor.detach().copy_(self._values[id(tensor)])
        for (_, ring, slots), rows in zip(self._slots, self._rows, strict=True):
            ring.table[slots] = rows


def _refill(container: Any, content: Any) -> None:
    if isinstance(container, np.ndarray):
        container[...] = content
    else:
        container.clear()
        (container.update if isinstance(container, dict | set) else container.extend)(content)
