"""One kind of step as a graph, with its mailboxes and the tallies that decide when it is due."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.backends.cuda.gpu import Gpu
from ofenet_exp.interfaces import Metrics
from ofenet_exp.interfaces.tally import Tally

# From a step's arrays on the device, to each update's metrics and any actions.
Step = Callable[[Sequence[Tensor]], tuple[list[Metrics], Tensor | None]]


class Result(NamedTuple):
    updates: Sequence[Metrics]
    actions: np.ndarray | None


def _split(flat: Tensor, shapes: Sequence[Sequence[int]]) -> list[Tensor]:
    pieces = flat.split([int(np.prod(shape)) for shape in shapes]) if shapes else ()
    return [piece.view(*shape) for piece, shape in zip(pieces, shapes, strict=True)]


class Graph:
    """Everything crosses in one float32 array each way, so that the host waits once."""

    def __init__(
        self,
        gpu: Gpu,
        step: Step,
        inputs: Sequence[np.ndarray],
        example: Result,
        counts: Mapping[Tally, int],
    ) -> None:
        """`example` is what the step gives eagerly, when the tallies are at `counts`."""
        self._gpu, self._example, self._counts = gpu, example, counts
        self._names = [list(metrics) for metrics in example.updates]
        self._action_size = 0 if example.actions is None else example.actions.size
        self._inbox = gpu.mailbox(sum(array.size for array in inputs))
        self._outbox = gpu.mailbox(self._action_size + sum(map(len, self._names)))
        self._arrived, self._leaving = (box.to(gpu.device, copy=True) for box in (self._inbox, self._outbox))
        self._shapes, self._types = [a.shape for a in inputs], [torch.from_numpy(a).dtype for a in inputs]
        self._slots = [piece.numpy() for piece in _split(self._inbox, self._shapes)]
        self._received = self._outbox.numpy()
        self._send(inputs)
        self._replay = gpu.capture(lambda: self._record(step))

    def _record(self, step: Step) -> None:
        for tally, count in self._counts.items():
            tally.count, tally.questions = count, []
        try:
            pieces = zip(_split(self._arrived, self._shapes), self._types, strict=True)
            updates, actions = step([piece.to(dtype) for piece, dtype in pieces])
            asked = [(tally, *question) for tally in self._counts for question in tally.questions or ()]
        finally:
            for tally in self._counts:
                tally.questions = None
        self._answers = [(t, at - self._counts[t], period, at % period == 0) for t, at, period in asked]
        self._ticks = [(tally, tally.count - count) for tally, count in self._counts.items()]
        if list(map(list, updates)) != self._names:
            raise RuntimeError("its metrics differ from one call to the next")
        values = [*([] if actions is None else [actions]), *(v for each in updates for v in each.values())]
        if values:
            torch.cat([self._as_floats(value) for value in values], out=self._leaving)

    def _as_floats(self, value: Tensor | float) -> Tensor:
        return (
            value.detach().flatten().float()
            if isinstance(value, Tensor)
            else self._leaving.new_full([1], value)
        )

    def is_due(self) -> bool:
        """Whether the tallies would give the answers that they gave when it was captured."""
        return all(((t.count + ahead) % period == 0) == answer for t, ahead, period, answer in self._answers)

    def _send(self, inputs: Sequence[np.ndarray]) -> None:
        for slot, array in zip(self._slots, inputs, strict=True):
            slot[...] = array
        self._arrived.copy_(self._inbox, non_blocking=True)

    def replay(self, inputs: Sequence[np.ndarray]) -> Result:
        self._send(inputs)
        self._replay()
        self._outbox.copy_(self._leaving, non_blocking=True)
        self._gpu.wait()
        for tally, ticks in self._ticks:
            tally.count += ticks
        values = iter(self._received[self._action_size :].tolist())
        updates = [{name: next(values) for name in names} for names in self._names]
        if (like := self._example.actions) is None:
            return Result(updates, None)
        return Result(updates, self._received[: self._action_size].reshape(like.shape).astype(like.dtype))
