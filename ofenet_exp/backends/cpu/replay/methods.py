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

from ofenet_exp.backends.cpu.replay.call_outs import CallOut, leaves_of, mapped, on_copies
from ofenet_exp.backends.cpu.replay.surroundings import Surroundings, hooks_in
from ofenet_exp.backends.cpu.replay.tape import Tape, profiled_by
from ofenet_exp.interfaces import Tally

_MOST_KINDS = 16
_MOST_ENTRIES = 2**19  # of an argument. Copying a batch of images would cost more than a tape saves.


def _suits(x: Any) -> bool:
    return x is None or (type(x) is Tensor and not x.requires_grad and x.numel() <= _MOST_ENTRIES)


def _packed(arguments: Sequence[Any]) -> Any:
    """Copies in the one layout that a tape has, since torch's rounding may depend on it."""
    return mapped(lambda x: x.clone(memory_format=torch.contiguous_format), arguments)


def _add(tally: Tally, ticks: int) -> None:
    tally.count += ticks


@dataclass(eq=False)
class _Kind:
    """The calls with one set of shapes, and of answers from the tally."""

    shapes: list[Any]
    answers: list[tuple[int, int, bool]]  # how far ahead it asked, the period, and whether it was due
    tape: Tape = field(default_factory=Tape)
    inputs: list[Any] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    layout: Any = None

    def replay(self, tensors: Sequence[Tensor | None]) -> Any:
        for slot, tensor in zip(self.inputs, tensors, strict=True):
            if tensor is not None:
                slot[...] = tensor.numpy()
        with np.errstate(all="ignore"):  # the loop reports a non-finite loss itself
            for call in self.tape.calls:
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
        self._hooks = hooks_in(owner)
        self._surroundings: Surroundings | None = None
        self._kinds: list[_Kind] = []
        self._pause = self._calls_to_wait = self.replays = 0

    @property
    def _tally(self) -> Tally:
        return vars(self._owner).get(getattr(self._owner, "replayed_by", ""), self._no_tally)

    @property
    def is_taped(self) -> bool:
        return any(kind.tape.calls for kind in self._kinds)

    def __getstate__(self) -> dict[str, Any]:
        """A copy records its own addresses."""
        return vars(self) | {"_kinds": [], "_surroundings": None}

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if named or not all(map(_suits, tensors := leaves_of(arguments))):
            return self.plain(*arguments, **named)
        if self._surroundings and self._surroundings.have_changed():
            self._give_up()
        self._calls_to_wait -= 1
        if self._calls_to_wait > 0:
            return self._run(arguments)
        tally = self._tally
        shapes = [torch.is_grad_enabled(), *(x is not None and (x.shape, x.dtype) for x in tensors)]
        for kind in self._kinds:
            is_due = all(tally.is_multiple_of(period, ahead) == due for ahead, period, due in kind.answers)
            if is_due and kind.shapes == shapes:
                self.replays += bool(kind.tape.calls)
                result = kind.replay(tensors) if kind.tape.calls else self._record(kind, arguments)
                break
        else:
            result = self._try(kind := _Kind(shapes, []), arguments)
        if not kind.tape.is_faithful or len(self._kinds) > _MOST_KINDS:
            self._give_up()
        return result

    def _give_up(self) -> None:
        """For twice as long each time."""
        self._kinds, self._surroundings = [], None
        self._pause = self._calls_to_wait = 2 * self._pause + 1

    def _run(self, arguments: Sequence[Any]) -> Any:
        with self._hooked(lambda part, function, given: on_copies(function, given)):
            return self.plain(*_packed(arguments))

    def _try(self, kind: _Kind, arguments: Sequence[Any]) -> Any:
        """As `_run`, with an eye on what a tape could not repeat."""
        tally, self._hooks = self._tally, hooks_in(self._owner)
        count, tally.asked = tally.count, []

        def checked(part: nn.Module, function: Any, given: Any) -> Any:
            with profiled_by(None):
                return on_copies(function, given, kind.tape, set(map(id, part.parameters())))

        try:
            with self._hooked(checked), profiled_by(kind.tape.watch):
                return self.plain(*_packed(arguments))
        finally:
            kind.answers, tally.asked = [(at - count, n, at % n == 0) for at, n in tally.asked], None
            self._kinds.append(kind)
            if self._has_users and not self._surroundings:
                self._surroundings = Surroundings(self._owner)

    def _record(self, kind: _Kind, arguments: Sequence[Any]) -> Any:
        tape, tally, counted, packed = kind.tape, self._tally, self._tally.count, _packed(arguments)

        def record_ticks() -> None:
            tape.calls += [partial(_add, tally, tally.count - counted)] * (tally.count != counted)

        def call_out(part: nn.Module, function: Any, given: Any) -> Tensor:
            nonlocal counted
            record_ticks()
            result, counted = CallOut(tape, part, function, given).record(), tally.count
            return result

        self._kinds.remove(kind)  # so that an error leaves no half of a tape
        with self._hooked(call_out), tape.recording():
            result = self.plain(*packed)
        self._kinds.append(kind)
        record_ticks()
        outputs, kind.layout = tree_flatten(result)
        tape.is_faithful &= all(type(x) is Tensor and not x.requires_grad for x in outputs)
        kind.inputs = [x if x is None else x.numpy() for x in leaves_of(packed)]
        kind.outputs = [x.numpy() for x in outputs if tape.is_faithful]
        return tree_map_only(Tensor, Tensor.clone, result)

    @contextlib.contextmanager
    def _hooked(self, wrapper: Callable[..., Tensor]) -> Iterator[None]:
        hooks = [(part, name) for part, name in self._hooks if name not in vars(part)]
        depth: list[nn.Module] = []

        def hook(part: nn.Module, function: Any, *arguments: Any, **named: Any) -> Any:
            if depth or named:  # within another
                return function(*arguments, **named)
            depth.append(part)
            try:
                return wrapper(part, function, arguments)
            finally:
                depth.pop()

        for part, name in hooks:
            vars(part)[name] = partial(hook, part, getattr(part, name))
        try:
            yield
        finally:
            for part, name in hooks:
                vars(part).pop(name, None)
