"""HIRO's two actors, and the space of their subgoals."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ofenet_exp.interfaces import Extractor
from ofenet_exp.nets.gaussian import SquashedGaussian
from ofenet_exp.nets.mlp import mlp, quiet_mlp
from ofenet_exp.nets.normalizer import NormalizingPolicy

_TINY = 1e-30


class SubgoalSpace(nn.Module):
    """p(s), and how far a subgoal may lie along each coordinate, in the task's own units.

    Where no limit is given, it is `horizon` times the longest step so far, but at most the range so far.
    """

    coordinates: Tensor
    limit: Tensor
    longest_step: Tensor
    lowest: Tensor
    highest: Tensor

    def __init__(self, coordinates: Sequence[int], limit: Sequence[float] | None, horizon: int) -> None:
        super().__init__()
        self._horizon, self._measured = horizon, limit is None
        self.register_buffer("coordinates", torch.tensor(coordinates), persistent=False)
        size, largest = len(coordinates), torch.finfo().max
        self.register_buffer("limit", torch.tensor(limit or [_TINY] * size))
        for name, start in {"longest_step": 0.0, "lowest": largest, "highest": -largest}.items():
            self.register_buffer(name, torch.full((size,), start))

    def forward(self, obs: Tensor) -> Tensor:
        return obs.index_select(-1, self.coordinates)

    def track(self, obs: Tensor, next_obs: Tensor) -> None:
        if self._measured:
            both = self(torch.stack([obs, next_obs]))
            self.longest_step.clamp_(min=(both[1] - both[0]).abs().amax(0))
            self.lowest.clamp_(max=both.amin((0, 1)))
            self.highest.clamp_(min=both.amax((0, 1)))
            self.limit.clamp_(min=(self._horizon * self.longest_step).minimum(self.highest - self.lowest))

    def target(self, obs: Tensor, goal: Tensor) -> Tensor:
        """p(s) + g, of a subgoal that is given as a share of the limit."""
        return self(obs) + goal * self.limit

    def goal(self, obs: Tensor, target: Tensor) -> Tensor:
        """The subgoal that leads from here to the target, as a share of the limit."""
        return (target - self(obs)) / self.limit

    def distance(self, goal: Tensor) -> Tensor:
        """Given limits keep the task's own geometry. With measured ones, every coordinate counts alike."""
        return (goal if self._measured else goal * self.limit / self.limit.max()).norm(dim=-1)


class Actor(nn.Module):
    """TD3's, or SAC's where it is `stochastic`. It sees the state's features and a goal."""

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, stochastic: bool) -> None:
        super().__init__()
        self.outputs = outputs
        self.gaussian = SquashedGaussian(mlp(inputs, hidden, 2 * outputs)) if stochastic else None
        self.net = None if stochastic else quiet_mlp(inputs, hidden, outputs)

    def forward(self, z: Tensor, goal: Tensor) -> Tensor:
        x = torch.cat([z, goal], -1)
        if self.gaussian is not None:
            return self.gaussian.squashed_mean(x)
        assert self.net is not None
        return self.net(x).tanh()

    def sample(self, z: Tensor, goal: Tensor) -> tuple[Tensor, Tensor]:
        """An action and its log-probability."""
        assert self.gaussian is not None
        return self.gaussian(torch.cat([z, goal], -1), z.new_empty(len(z), self.outputs).normal_())


class HierarchicalPolicy(NormalizingPolicy):
    """It plays one episode at a time. `goal` is the present subgoal, and `target` is where that lies."""

    task_goal: Tensor

    def __init__(
        self,
        extractor: Extractor,
        hidden: Sequence[int],
        action_size: int,
        horizon: int,
        subgoal: Sequence[int],
        subgoal_limit: Sequence[float] | None,
        task_goal: Sequence[int],
        stochastic: Sequence[bool],
        normalized: Sequence[int] = (),
    ) -> None:
        sizes = {"hidden": list(hidden), "action_size": action_size, "horizon": horizon}
        entries = {"subgoal": list(subgoal), "subgoal_limit": subgoal_limit, "task_goal": list(task_goal)}
        super().__init__(extractor, normalized, **sizes, **entries, stochastic=list(stochastic))
        self.horizon = horizon
        self.register_buffer("task_goal", torch.tensor(task_goal, dtype=torch.long), persistent=False)
        self.space = SubgoalSpace(subgoal, subgoal_limit, horizon)
        self.manager = Actor(extractor.state_size + len(task_goal), hidden, len(subgoal), stochastic[0])
        self.worker = Actor(extractor.state_size + len(subgoal), hidden, action_size, stochastic[1])
        self.reset()

    def split(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """What the extractor sees, with zeros for the task's goal; and that goal, for the manager alone."""
        inputs = self.inputs(obs)
        return inputs.index_fill(-1, self.task_goal, 0), inputs.index_select(-1, self.task_goal)

    def encode(self, obs: Tensor) -> Tensor:
        return self.extractor.encode(self.split(obs)[0])

    def see(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """The state's features, and the task's goal."""
        state, task_goal = self.split(obs)
        return self.extractor.encode(state), task_goal

    def reset(self) -> None:
        self.target: Tensor | None = None
        self._steps = 0

    def forward(self, obs: Tensor) -> Tensor:
        z, task_goal = self.see(obs)
        if self.target is None or self._steps % self.horizon == 0:
            self.target = self.space.target(obs, self.manager(z, task_goal))
        self._steps += 1
        self.goal = self.space.goal(obs, self.target)
        return self.worker(z, self.goal)
