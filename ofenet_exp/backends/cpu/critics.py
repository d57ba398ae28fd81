"""An ensemble of critics and its targets, by hand."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.agents.redq import REDQ
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.backends.cpu.flat_optimizers import adopt, rearranged
from ofenet_exp.backends.cpu.mlp import MLP, Layout, Workspaces
from ofenet_exp.backends.cpu.scratch import stack_size


class _Stack(NamedTuple):
    """Critics that are updated together, while their weights and activations are in the cache."""

    members: slice
    network: MLP
    judge: MLP  # the same weights, as the actor's loss uses them
    step: Callable[[], object]  # of Adam, and of the targets
    step_alone: Callable[[], object]


class Critics:
    def __init__(
        self, agent: REDQ | TD3, spaces: Workspaces, actor_value: Literal["mean", "min", "first"]
    ) -> None:
        module, batch, count = agent.critics, agent.batch_size, agent.n_critics
        widths = [module.weights[0].shape[2], *(weight.shape[1] for weight in module.weights)]
        layout = self._layout = Layout(widths, layer_norm=bool(module.gains))
        self._agent, self._actor_value = agent, actor_value
        self._optimizer = rearranged(agent.critic_optimizer, (count, layout.size), self._views)
        targets = torch.zeros(count, layout.size)
        adopt(agent.targets.parameters(), self._views(targets))

        stackable = not module.gains and not module.dropout and actor_value != "first"
        size = stack_size(count, 2 * layout.size + 2 * batch * sum(widths[1:])) if stackable else 1
        gradient = torch.zeros(size, layout.size)
        self._stacks = []
        for members in (slice(first, first + size) for first in range(0, count, size)):
            parts = layout.carve(self._optimizer.weights[members])
            network = MLP(parts, spaces.get(layout, size), layout.carve(gradient), module.dropout)
            # The minimum is known only after every forward pass, so each stack must keep its activations.
            holder = members.start if actor_value == "min" and members.start else None
            judge = MLP(parts, spaces.get(layout, size, holder), dropout=module.dropout)
            step = self._optimizer.stepper(gradient, members, targets[members], agent.tau)
            step_alone = self._optimizer.stepper(gradient, members)
            self._stacks.append(_Stack(members, network, judge, step, step_alone))
        self._targets = [
            MLP(layout.carve(row[None]), spaces.get(layout), dropout=module.dropout) for row in targets
        ]

    def _views(self, flat: Tensor) -> list[Tensor]:
        matrices, gains, shifts = self._layout.carve(flat)
        return [*(m[:, :, 1:] for m in matrices), *(m[:, :, 0] for m in matrices), *gains, *shifts]

    def lowest_target(self, z_sa: np.ndarray, subset: Iterable[int]) -> np.ndarray:
        first, *others = subset
        lowest = self._targets[first].forward(z_sa).copy()
        for member in others:
            np.minimum(lowest, self._targets[member].forward(z_sa), out=lowest)
        return lowest

    def regress(self, z_sa: np.ndarray, target: np.ndarray, move_targets: bool = True) -> float:
        """One step of every critic; returns the mean loss."""
        agent, total = self._agent, 0.0
        self._optimizer.begin_step()
        for stack in self._stacks:
            error = stack.network.forward(z_sa) - target
            total += float(np.vdot(error, error))
            error *= 2 / agent.batch_size
            stack.network.backward(error)
            (stack.step if move_targets else stack.step_alone)()
        return total / (agent.n_critics * agent.batch_size)

    def value_and_gradient(self, z_sa: np.ndarray, first_row: int) -> tuple[float, np.ndarray]:
        """The mean value as the actor sees it, and the gradient of minus that, from `first_row` on."""
        agent, stacks = self._agent, self._stacks[:1] if self._actor_value == "first" else self._stacks
        values = np.empty((stacks[-1].members.stop, 1, agent.batch_size), np.float32)
        shares = np.full_like(values, 1 / len(values))
        if self._actor_value == "min":
            for stack in self._stacks:
                values[stack.members] = stack.judge.forward(z_sa)
            shares[:] = values == values.min(0)
            shares /= shares.sum(0)
        shares /= -agent.batch_size
        gradient = np.zeros_like(z_sa[0, first_row:])
        for stack in stacks:
            if self._actor_value != "min":
                values[stack.members] = stack.judge.forward(z_sa)
            stack.judge.add_input_gradient(shares[stack.members], first_row, gradient)
        return -float(np.vdot(values, shares)), gradient
