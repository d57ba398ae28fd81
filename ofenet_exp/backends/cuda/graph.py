"""A step's updates as one CUDA graph, so that launching small kernels is no longer most of the time."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from ofenet_exp.agents.redq import REDQ, Draws
from ofenet_exp.backends.blueprint import Blueprint, WithScratch
from ofenet_exp.backends.cpu.flat_optimizers import FlatAdam, flat_kind
from ofenet_exp.interfaces import Agent, Metrics
from ofenet_exp.nets.optimizer import Optimizer

# Records a function, perhaps running it too; returns how to replay it, and the outputs that replays fill.
Capture = Callable[[Callable[[], Metrics]], tuple[Callable[[], None], Metrics]]
_WARM_UP_CALLS = 3
NEEDS = "a GPU, redq, sac or droq, a built-in extractor and Adam"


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


def supports(blueprint: Blueprint) -> bool:
    with_adam = blueprint.is_built_in and flat_kind(*blueprint.optim) is FlatAdam
    return blueprint.device.type == "cuda" and blueprint.agent.kind is REDQ and with_adam


def build(blueprint: Blueprint, warn: Callable[[str], None]) -> Agent:
    optim = blueprint.optim._replace(settings={**blueprint.optim.settings, "capturable": True})
    return dataclasses.replace(blueprint, optim=optim).build(functools.partial(GraphedREDQ, warn=warn))


class GraphedREDQ(WithScratch, REDQ):
    """The first `learn` captures the graph and checks it against the eager result."""

    def __init__(
        self, *parts: Any, warn: Callable[[str], None], capture: Capture = capture_cuda_graph, **settings: Any
    ) -> None:
        # In a function, so that a copy of the agent does not copy the owner of `warn`.
        self._warn, self._capture = lambda text: warn(text), capture
        super().__init__(*parts, **settings)

    def allocate(self) -> None:
        self._call: Callable[[Draws], Metrics] = self._first_call

    def learn(self, draws: Draws) -> Metrics:
        return self._call(draws)

    def _state(self) -> list[Tensor]:
        parts = [part for module in self.modules() for part in vars(module).values()]
        moments = [list(part.engine.state.values()) for part in parts if isinstance(part, Optimizer)]
        return [*self.parameters(), *self.buffers(), *tree_leaves(moments)]

    def _first_call(self, draws: Draws) -> Metrics:
        before = {id(tensor): tensor.detach().clone() for tensor in self._state()}
        eagerly, generator = super().learn, torch.cuda if self.device.type == "cuda" else torch
        random_state = generator.get_rng_state()

        def rewind() -> None:
            """In place, since the graph holds addresses. Adam's state that is new starts at zero."""
            generator.set_rng_state(random_state)
            for tensor in self._state():
                tensor.detach().copy_(before.get(id(tensor), torch.zeros(())))

        try:
            self._inputs = tree_map(Tensor.clone, draws)
            self._replay, self._outputs = self._capture(lambda: eagerly(self._inputs))
            rewind()
            expected = [*eagerly(self._inputs).values(), *(t.detach().clone() for t in self._state())]
            rewind()
            found = [*self._replayed(draws).values(), *(tensor.detach() for tensor in self._state())]
            torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
            self._call = self._replayed
        except (RuntimeError, AssertionError) as error:
            cause = str(error).splitlines()[0]
            self._warn(f"The CUDA graph failed its check, so updates run eagerly: {cause}")
            self._call = eagerly
        rewind()
        return self._call(draws)

    def _replayed(self, draws: Draws) -> Metrics:
        for fixed, fresh in zip(tree_leaves(self._inputs), tree_leaves(draws), strict=True):
            fixed.copy_(fresh)
        self._replay()
        return self._outputs
