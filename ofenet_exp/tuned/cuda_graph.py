"""A step's updates as one CUDA graph, so that launching small kernels is no longer most of the time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ofenet_exp.interfaces import Metrics
from ofenet_exp.nets.optimizer import Optimizer

# Records a function, perhaps running it too; returns how to replay it, and the outputs that replays fill.
Capture = Callable[[Callable[[], Metrics]], tuple[Callable[[], None], Metrics]]
_WARM_UP_CALLS = 3


def capture_cuda_graph(function: Callable[[], Metrics]) -> tuple[Callable[[], None], Metrics]:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_WARM_UP_CALLS):
            function()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    # The outer context puts the stream back even when a failed capture does not.
    with torch.cuda.stream(side), torch.cuda.graph(graph, stream=side):
        outputs = function()
    return graph.replay, outputs


def _leaves(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)


def _cloned(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.clone()
    return list(map(_cloned, value)) if isinstance(value, list) else type(value)(*map(_cloned, value))


class Graphed:
    """Stands in for `learn`. The first call captures the graph and checks it against the eager result."""

    def __init__(
        self,
        learn: Callable[[Any], Metrics],
        module: torch.nn.Module,
        optimizers: Sequence[Optimizer],
        warn: Callable[[str], None],
        capture: Capture = capture_cuda_graph,
    ) -> None:
        self._learn, self._module, self._optimizers = learn, module, optimizers
        self._warn, self._capture = warn, capture
        self._call: Callable[[Any], Metrics] = self._first_call
        self.captured = False

    def __call__(self, draws: Any) -> Metrics:
        return self._call(draws)

    def _state(self) -> list[Tensor]:
        moments = [list(entry.values()) for o in self._optimizers for entry in o.engine.state.values()]
        return [*self._module.parameters(), *self._module.buffers(), *_leaves(moments)]

    def _first_call(self, draws: Any) -> Metrics:
        before = {id(tensor): tensor.detach().clone() for tensor in self._state()}
        on_gpu = next(self._module.parameters()).is_cuda
        generator = torch.cuda if on_gpu else torch
        random_state = generator.get_rng_state()

        def rewind() -> None:
            """In place, since the graph holds addresses. Adam's state that is new starts at zero."""
            generator.set_rng_state(random_state)
            for tensor in self._state():
                tensor.detach().copy_(before.get(id(tensor), torch.zeros(())))

        try:
            self._inputs = _cloned(draws)
            self._replay, self._outputs = self._capture(lambda: self._learn(self._inputs))
            rewind()
            expected = [*self._learn(self._inputs).values(), *(t.detach().clone() for t in self._state())]
            rewind()
            found = [*self._replayed(draws).values(), *(tensor.detach() for tensor in self._state())]
            torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
            self._call, self.captured = self._replayed, True
        except (RuntimeError, AssertionError) as error:
            self._warn(
                f"The CUDA graph failed its check, so updates run eagerly: {str(error).splitlines()[0]}"
            )
            self._call = self._learn
        rewind()
        return self._call(draws)

    def _replayed(self, draws: Any) -> Metrics:
        for fixed, fresh in zip(_leaves(self._inputs), _leaves(draws), strict=True):
            fixed.copy_(fresh)
        self._replay()
        return self._outputs
