"""An agent's steps as graphs. Each kind is captured, and checked against eager steps, when it first comes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.backends.blueprint import Blueprint
from ofenet_exp.backends.cuda.gpu import Gpu
from ofenet_exp.backends.cuda.graph import Graph, Result, Step
from ofenet_exp.backends.cuda.snapshot import Snapshot, contents
from ofenet_exp.basics.errors import UsageError, is_out_of_gpu_memory
from ofenet_exp.buffers.ring import Ring
from ofenet_exp.interfaces import Agent, Metrics, Transition
from ofenet_exp.interfaces.modes import in_mode

_TRIALS = 3
_MOST_KINDS = 64
# A new state of each of these equals one of zeros, to which a check goes back.
_OPTIMIZER_OPTIONS: dict[type, dict[str, bool]] = {
    torch.optim.Adam: {"fused": True, "foreach": False, "capturable": True},
    torch.optim.AdamW: {"fused": True, "foreach": False, "capturable": True},
    torch.optim.RMSprop: {"foreach": True, "capturable": True},
    torch.optim.SGD: {"fused": True, "foreach": False},
}
Eagerly = Callable[[Sequence[np.ndarray]], Result]


class _Unfit(Exception):
    """Why a graph will not do."""


def obstacle(blueprint: Blueprint) -> str | None:
    """Why this agent is not even tried in a graph."""
    agent, settings = blueprint.agent
    named = [(settings.get(key), choices) for key, choices in agent.parts.items()]
    own_parts = [choices.named(name) for name, choices in named if isinstance(name, str) and "." in name]
    for kind in (agent, blueprint.extractor.kind, *own_parts):
        if not vars(kind).get("graph_safe"):
            return f"{kind.__name__} has not declared graph_safe = True"
    kind, options = blueprint.optim
    if kind not in _OPTIMIZER_OPTIONS or options.get("dampening"):
        return "a graph needs Adam, AdamW, RMSprop, or SGD without dampening"
    return None


def build(blueprint: Blueprint) -> Agent:
    kind, options = blueprint.optim
    optim = blueprint.optim._replace(settings={**options, **_OPTIMIZER_OPTIONS[kind]})
    graphed = dataclasses.replace(blueprint, optim=optim, graphed=True)
    return graphed.build()


def has_buffer_on_host(agent: Agent) -> bool:
    return any(isinstance(part, Ring) and not part.counts_on_device for _, part in contents(agent, "agent"))


class GraphedSteps:
    """Once a graph has failed, each method gives None, and the caller does the work eagerly."""

    def __init__(self, agent: Agent, gpu: Gpu, num_envs: int, required: bool, warn: Callable[[str], None]):
        self._agent, self._gpu, self._num_envs = agent, gpu, num_envs
        self._required, self._warn = required, warn
        self._training: list[Graph] = []
        self._pretraining: list[Graph] = []
        self.failed = False

    def step(self, transition: Transition, next_obs: np.ndarray) -> Result | None:
        """Store the transition, do its updates, and choose the actions for `next_obs`."""
        return self._replayed(self._training, [*transition, next_obs], self._step, self._step_eagerly)

    def pretrain(self) -> Result | None:
        return self._replayed(self._pretraining, [], self._pretrain, self._pretrain_eagerly)

    def _learn(self, inputs: Sequence[Any]) -> list[Metrics]:
        self._agent.observe(Transition(*inputs[:-1]))
        return [self._agent.update() for _ in range(self._num_envs)]

    def _step(self, inputs: Sequence[Tensor]) -> tuple[list[Metrics], Tensor]:
        updates = self._learn(inputs)
        with torch.no_grad(), in_mode(self._agent, training=False):
            return updates, self._agent.act_on_device(inputs[-1])

    def _step_eagerly(self, inputs: Sequence[np.ndarray]) -> Result:
        """By `act`, as the loop would, so that a check notices an override which the graph passes by."""
        updates = _as_numbers(self._learn(inputs))
        with in_mode(self._agent, training=False):
            return Result(updates, np.array(self._agent.act(inputs[-1])))

    def _pretrain(self, inputs: Sequence[Any]) -> tuple[list[Metrics], None]:
        return [self._agent.update_extractor() or {}], None

    def _pretrain_eagerly(self, inputs: Sequence[np.ndarray]) -> Result:
        return Result(_as_numbers(self._pretrain(inputs)[0]), None)

    def _replayed(
        self, graphs: list[Graph], inputs: Sequence[np.ndarray], step: Step, eagerly: Eagerly
    ) -> Result | None:
        if self.failed:
            return None
        for graph in graphs:
            if graph.is_due():
                return graph.replay(inputs)
        try:
            if len(graphs) == _MOST_KINDS:
                raise _Unfit(f"its tallies make more than {_MOST_KINDS} kinds of step")
            graphs.append(self._checked(inputs, step, eagerly))
        except _Unfit as cause:
            if self._required:
                raise UsageError(f"backend=cuda_graph: {cause}. backend=auto goes on eagerly") from cause
            self._warn(f"Its CUDA graph failed, so it runs eagerly, which is slower: {cause}.")
            self.failed = True
            graphs.clear()
            return None
        return graphs[-1].replay(inputs)

    def _checked(self, inputs: Sequence[np.ndarray], step: Step, eagerly: Eagerly) -> Graph:
        """The agent is left as it was."""
        before = Snapshot(self._agent, self._gpu.device, _TRIALS * self._num_envs)

        def outcome(run: Eagerly) -> tuple[list[Result], list[tuple[str, Tensor]]]:
            results = []
            for trial in range(_TRIALS):
                before.restore_counts()  # so that each is of the same kind
                results.append(run(_varied(inputs, trial)))
            return results, before.present_values()

        try:
            expected = outcome(eagerly)
            if changed := before.changed_in_python():
                raise _Unfit(f"a step changes {changed[0]} in Python, which a graph would freeze")
            before.restore()
            graph = self._captured(step, inputs, expected[0][0], before)
            before.restore()
            _compare(outcome(graph.replay), expected)
            return graph
        finally:
            before.restore()

    def _captured(self, step: Step, inputs: Sequence[np.ndarray], example: Result, before: Snapshot) -> Graph:
        try:
            return Graph(self._gpu, step, inputs, example, before.counts)
        except Exception as error:  # the eager steps passed, so whatever this is, it is the graph's
            if is_out_of_gpu_memory(error):
                raise
            raise _Unfit(f"it cannot be captured ({str(error).strip().partition(chr(10))[0]})") from error


def _as_numbers(updates: list[Metrics]) -> list[Metrics]:
    return [
        {name: float(torch.as_tensor(value).detach()) for name, value in each.items()} for each in updates
    ]


def _varied(inputs: Sequence[np.ndarray], trial: int) -> list[np.ndarray]:
    """Equal inputs would hide a graph that does not read them."""
    return [array * (1 - trial / 8) if array.dtype.kind == "f" else array for array in inputs]


def _compare(found: Any, expected: Any) -> None:
    def named(results: list[Result], state: list[tuple[str, Tensor]]) -> list[tuple[str, Any]]:
        metrics = [pair for result in results for each in result.updates for pair in each.items()]
        return [*metrics, *(("the actions", r.actions) for r in results if r.actions is not None), *state]

    for (name, value), (_, eager_value) in zip(named(*found), named(*expected), strict=True):
        pair = torch.as_tensor(value).double(), torch.as_tensor(eager_value).double()
        if not torch.allclose(*pair, rtol=1e-4, atol=1e-6, equal_nan=True):
            raise _Unfit(f"its replays and eager steps differ in {name}")
