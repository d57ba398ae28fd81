"""The stand-in for a method that its class lists in `replayed`."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from ofenet_exp.backends.cpu.replay.call_outs import CallOut, on_copies
from ofenet_exp.backends.cpu.replay.surroundings import Surroundings, hooks_in
from ofenet_exp.backends.cpu.replay.tape import Tape
from ofenet_exp.interfaces.tally import Tally

_MOST_KINDS = 16


def _tensors_of(arguments: Sequence[Any]) -> list[Any]:
    """An argument is a tensor, None or a batch."""
    return [leaf for each in arguments for leaf in (each if isinstance(each, tuple) else [each])]


def _packed(arguments: Sequence[Any]) -> Any:
    """Copies in the one layout that a tape has, since torch's rounding may depend on it."""
    return tree_map_only(Tensor, lambda x: x.clone(memory_format=torch.contiguous_format), arguments)


def _add(tally: Tally, ticks: int) -> None:
    tally.count += ticks


@dataclass
class _Kind:
    """The calls with one set of shapes, and of answers from the tally."""

    shapes: list[Any]
    answers: list[tuple[int, int, bool]]  # how far ahead it asked, the period, and whether it was due
    calls: list[Callable[[], object]] | None = None
    inputs: list[Any] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    layout: Any = None

    def replay(self, tensors: Sequence[Tensor | None]) -> Any:
        for slot, tensor in zip(self.inputs, tensors, strict=True):
            if tensor is not None:
                slot[...] = tensor.numpy()
        with np.errstate(all="ignore"):  # the loop reports a non-finite loss itself
            for call in self.calls or ():
                call()
        results = [torch.from_numpy(each.copy()) for each in self.outputs]
        if self.layout.type is dict:
            return dict(zip(self.layout.context, results, strict=True))
        return results[0] if self.layout.is_leaf() else tree_unflatten(results, self.layout)


class Replayed:
    """A kind of call runs as it is written, then under a tape, and from then on from the tape."""

    def __init__(self, owner: nn.Module, plain: Callable[..., Any], has_users: bool) -> None:
        """With `has_users`, a user's code in the run may change what a tape takes for granted."""
        self._owner, self.plain, self._has_users, self._no_tally = owner, plain, has_users, Tally()
        self._surroundings: Surroundings | None = None
        self._kinds: list[_Kind] = []
        self._pause = self._calls_to_wait = self.replays = 0

    @property
    def _tally(self) -> Tally:
        return vars(self._owner).get(getattr(self._owner, "replayed_by", ""), self._no_tally)

    @property
    def is_taped(self) -> bool:
        return any(kind.calls for kind in self._kinds)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy records its own addresses."""
        return object.__new__, (Replayed,), vars(self) | {"_kinds": [], "_surroundings": None}

    def __call__(self, *arguments: Any) -> Any:
        if self._surroundings and self._surroundings.have_changed():
            self._give_up()
        tensors, tally = _tensors_of(arguments), self._tally
        self._calls_to_wait -= 1
        are_plain = all(x is None or (type(x) is Tensor and not x.requires_grad) for x in tensors)
        if self._calls_to_wait > 0 or not are_plain:
            return self._run(arguments)
        shapes = [torch.is_grad_enabled(), *(x is not None and (x.shape, x.dtype) for x in tensors)]
        for kind in self._kinds:
            is_due = all(tally.is_multiple_of(period, ahead) == due for ahead, period, due in kind.answers)
            if is_due and kind.shapes == shapes:
                if kind.calls is None:
                    return self._record(kind, arguments)
                self.replays += 1
                return kind.replay(tensors)
        count, tally.asked = tally.count, []
        try:
            return self._run(arguments)
        finally:
            answers, tally.asked = [(at - count, n, at % n == 0) for at, n in tally.asked], None
            self._kinds += [_Kind(shapes, answers)] * (len(self._kinds) < _MOST_KINDS)

    def _give_up(self) -> None:
        """For twice as long each time."""
        self._kinds, self._surroundings = [], None
        self._pause = self._calls_to_wait = 2 * self._pause + 1

    def _run(self, arguments: Sequence[Any]) -> Any:
        with self._hooked(lambda part, function, *given: on_copies(function, *given)):
            return self.plain(*_packed(arguments))

    @contextlib.contextmanager
    def _hooked(self, wrapper: Callable[..., Tensor]) -> Iterator[None]:
        hooks = hooks_in(self._owner)
        depth: list[nn.Module] = []

        def hook(part: nn.Module, function: Any, *arguments: Any, **named: Any) -> Any:
            if depth or named:  # within another
                return function(*arguments, **named)
            depth.append(part)
            try:
                return wrapper(part, function, *arguments)
            finally:
                depth.pop()

        for part, name in hooks:
            vars(part)[name] = partial(hook, part, getattr(part, name))
        try:
            yield
        finally:
            for part, name in hooks:
                vars(part).pop(name, None)

    def _record(self, kind: _Kind, arguments: Sequence[Any]) -> Any:
        tape, tally, counted = Tape(), self._tally, self._tally.count
        packed = _packed(arguments)

        def record_ticks() -> None:
            nonlocal counted
            tape.calls += [partial(_add, tally, tally.count - counted)] * (tally.count != counted)
            counted = tally.count

        def call_out(part: nn.Module, function: Any, *given: Any) -> Tensor:
            nonlocal counted
            record_ticks()
            result, counted = CallOut(tape, part, function, given).record(), tally.count
            return result

        if self._has_users and not self._surroundings:
            self._surroundings = Surroundings(self._owner)
        with self._hooked(call_out), tape.recording():
            result = self.plain(*packed)
        record_ticks()
        outputs, kind.layout = tree_flatten(result)
        if not (tape.is_faithful and all(type(x) is Tensor and not x.requires_grad for x in outputs)):
            self._give_up()
            return result
        kind.inputs = [x if x is None else x.numpy() for x in _tensors_of(packed)]
        kind.calls, kind.outputs = tape.calls, [x.numpy() for x in outputs]
        return tree_map_only(Tensor, Tensor.clone, result)
