"""REDQ's `learn` and `act` on the CPU. `agents/redq.py` says what they compute."""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from ofenet_exp.agents.redq import REDQ, Draws
from ofenet_exp.interfaces import Metrics
from ofenet_exp.nets.optimizer import Optimizer
from ofenet_exp.tuned.features import Features, TunedOFENet
from ofenet_exp.tuned.flat_adam import FlatAdam, adopt
from ofenet_exp.tuned.gaussian import Sample
from ofenet_exp.tuned.mlp import MLP, Layout, Workspaces
from ofenet_exp.tuned.scratch import fast_floats, stack_size


class _Stack(NamedTuple):
    """Critics that are updated together, while their weights and activations are in the cache."""

    members: slice
    network: MLP
    judge: MLP  # the same weights, as the actor's loss uses them
    step: Callable[[], object]  # of Adam, and of the targets


class Critics:
    def __init__(self, agent: REDQ, spaces: Workspaces) -> None:
        module, batch, count = agent.critics, agent.batch_size, agent.n_critics
        widths = [module.weights[0].shape[2], *(weight.shape[1] for weight in module.weights)]
        layout = self._layout = Layout(widths, layer_norm=bool(module.gains))
        self._agent = agent
        self._adam = FlatAdam(cast(Optimizer, agent.critic_optimizer), (count, layout.size), self._views)
        targets = torch.zeros(count, layout.size)
        adopt(agent.targets.parameters(), self._views(targets))

        plain = not module.gains and not module.dropout
        size = stack_size(count, 2 * layout.size + 2 * batch * sum(widths[1:])) if plain else 1
        gradient = torch.zeros(size, layout.size)
        self._stacks = []
        for members in (slice(first, first + size) for first in range(0, count, size)):
            parts = layout.carve(self._adam.weights[members])
            network = MLP(parts, spaces.get(layout, size), layout.carve(gradient), module.dropout)
            # The minimum is known only after every forward pass, so each stack must keep its activations.
            holder = members.start if agent.actor_value == "min" and members.start else None
            judge = MLP(parts, spaces.get(layout, size, holder), dropout=module.dropout)
            step = self._adam.stepper(gradient, members, targets[members], agent.tau)
            self._stacks.append(_Stack(members, network, judge, step))
        self._targets = [
            MLP(layout.carve(row[None]), spaces.get(layout), dropout=module.dropout) for row in targets
        ]

    def _views(self, flat: Tensor) -> list[Tensor]:
        matrices, gains, shifts = self._layout.carve(flat)
        return [*(m[:, :, 1:] for m in matrices), *(m[:, :, 0] for m in matrices), *gains, *shifts]

    def lowest_target(self, z_sa: np.ndarray, subset: list[int]) -> np.ndarray:
        lowest = self._targets[subset[0]].forward(z_sa).copy()
        for member in subset[1:]:
            np.minimum(lowest, self._targets[member].forward(z_sa), out=lowest)
        return lowest

    def regress(self, z_sa: np.ndarray, target: np.ndarray) -> float:
        """One step of every critic and of its target; returns the mean loss."""
        agent, total = self._agent, 0.0
        self._adam.begin_step()
        for stack in self._stacks:
            error = stack.network.forward(z_sa) - target
            total += float(np.vdot(error, error))
            error *= 2 / agent.batch_size
            stack.network.backward(error)
            stack.step()
        return total / (agent.n_critics * agent.batch_size)

    def value_and_gradient(self, z_sa: np.ndarray, first_row: int) -> tuple[float, np.ndarray]:
        """The mean value as the actor sees it, and the gradient of minus that, from `first_row` on."""
        agent = self._agent
        values = np.empty((agent.n_critics, 1, agent.batch_size), np.float32)
        shares = np.full_like(values, 1 / agent.n_critics)
        if agent.actor_value == "min":
            for stack in self._stacks:
                values[stack.members] = stack.judge.forward(z_sa)
            shares[:] = values == values.min(0)
            shares /= shares.sum(0)
        shares /= -agent.batch_size
        gradient = np.zeros_like(z_sa[0, first_row:])
        for stack in self._stacks:
            if agent.actor_value == "mean":
                values[stack.members] = stack.judge.forward(z_sa)
            stack.judge.add_input_gradient(shares[stack.members], first_row, gradient)
        return -float(np.vdot(values, shares)), gradient


class TunedREDQ:
    def __init__(self, agent: REDQ, ofenet: TunedOFENet | None) -> None:
        self._agent, self._ofenet, batch = agent, ofenet, agent.batch_size
        spaces = Workspaces(batch)
        self._critics = Critics(agent, spaces)
        linears = [layer for layer in agent.policy.actor.net if isinstance(layer, nn.Linear)]
        layout = Layout([linears[0].in_features, *(layer.out_features for layer in linears)])

        def views(flat: Tensor) -> list[Tensor]:
            return [view for m in layout.carve(flat).matrices for view in (m[0, :, 1:], m[0, :, 0])]

        self._actor_adam = FlatAdam(cast(Optimizer, agent.actor_optimizer), (1, layout.size), views)
        weights, gradient = layout.carve(self._actor_adam.weights), torch.zeros(1, layout.size)
        self._step_actor = self._actor_adam.stepper(gradient)
        self._alpha_adam = FlatAdam(cast(Optimizer, agent.alpha_optimizer), (1,), lambda flat: [flat[0]])
        self._log_alpha, self._alpha_gradient = self._alpha_adam.weights.numpy(), np.zeros(1, np.float32)
        self._step_alpha = self._alpha_adam.stepper(torch.from_numpy(self._alpha_gradient))

        # The batches of this many updates are encoded together.
        self._together = stack_size(
            agent.utd, batch * (agent.extractor.state_action_size + sum(layout.widths))
        )
        self._now, self._next = (self._features(self._together, batch) for _ in range(2))
        self._own = self._now if self._together == 1 else self._features(1, batch)
        self._actor = MLP(weights, spaces.get(layout, holder="actor"), layout.carve(gradient))
        self._next_actor = MLP(weights, spaces.get(layout, self._together))
        self._acting = self._features(1, agent.buffer.num_envs)
        self._acting_actor = MLP(weights, Workspaces(agent.buffer.num_envs).get(layout))

    def _features(self, stack: int, batch: int) -> Features:
        features = Features(self._agent.extractor, self._agent.action_size, stack, batch)
        if self._ofenet:
            self._ofenet.attach(features)
        return features

    @fast_floats
    def act(self, obs: np.ndarray) -> np.ndarray:
        if self._ofenet:
            self._ofenet.refresh()
        self._acting.encode(obs[None])
        noise = self._agent.noise(1, len(obs)).numpy()
        return Sample(self._acting_actor.forward(self._acting.z), noise).action[0].T

    def learn(self, draws: Draws) -> Metrics:
        metrics: Metrics = {}
        for batch in draws.extractor_batches:
            metrics = self._agent.extractor.update(batch)
        return {**metrics, **self._learn(draws)}

    @fast_floats
    def _learn(self, draws: Draws) -> Metrics:
        if self._ofenet:
            self._ofenet.refresh()
        alpha = float(np.exp(self._log_alpha[0]))
        critic_loss = self._update_critics(draws, alpha)
        actor_loss, entropy = self._update_actor(draws.actor_noise.numpy()[None], alpha)
        if self._agent.learn_alpha:
            self._alpha_gradient[0] = entropy - self._agent.target_entropy
            self._alpha_adam.begin_step()
            self._step_alpha()
        return {"loss/critic": critic_loss, "loss/actor": actor_loss, "alpha": alpha, "entropy": entropy}

    def _update_critics(self, draws: Draws, alpha: float) -> float:
        agent, now, following, loss = self._agent, self._now, self._next, math.nan
        obs, action, reward, next_obs, discount = (part.numpy() for part in draws.batches)
        noise, subsets = draws.next_noise.numpy(), draws.subsets.tolist()
        for first in range(0, agent.utd, self._together):
            updates = slice(first, first + self._together)
            following.encode(next_obs[updates])
            sample = Sample(self._next_actor.forward(following.z), noise[updates])
            following.encode_action(sample.action)
            known = agent.reward_scale * reward[updates] - alpha * discount[updates] * sample.log_prob()
            now.encode(obs[updates])
            now.encode_action(action[updates].mT)
            for place, g in enumerate(range(first, updates.stop)):
                lowest = self._critics.lowest_target(following.z_sa[place, None], subsets[g])
                loss = self._critics.regress(now.z_sa[place, None], known[place] + discount[g] * lowest)
        return loss

    def _update_actor(self, noise: np.ndarray, alpha: float) -> tuple[float, float]:
        features = self._own
        if features is not self._now:
            features.z[0] = self._now.z[-1]
        sample = Sample(self._actor.forward(features.z), noise)
        features.encode_action(sample.action)
        value, gradient = self._critics.value_and_gradient(features.z_sa, features.action_rows.start)
        self._actor.backward(
            sample.backward(features.action_gradient(gradient), alpha / self._agent.batch_size)
        )
        self._actor_adam.begin_step()
        self._step_actor()
        entropy = -float(sample.log_prob().sum()) / self._agent.batch_size
        return -alpha * entropy - value, entropy
