"""One level of a hierarchy: TD3 towards a goal, or SAC at a fixed temperature."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ofenet_exp.agents.feeding import value_parameters
from ofenet_exp.interfaces import Extractor, Metrics, Setup, Tally
from ofenet_exp.nets.ensemble import CriticEnsemble
from ofenet_exp.nets.hierarchy import Actor
from ofenet_exp.nets.targets import follow, frozen_copy

_POLICY_DELAY, _TARGET_NOISE, _TARGET_NOISE_CLIP = 2, 0.2, 0.5


class RootMeanSquare:
    """Of all the rewards so far."""

    def __init__(self) -> None:
        self._squares, self._count = 0.0, 0

    def add(self, rewards: np.ndarray) -> None:
        self._squares += float(np.square(rewards, dtype=float).sum())
        self._count += len(rewards)

    @property
    def value(self) -> float:
        return math.sqrt(self._squares / self._count)

    def state_dict(self) -> dict[str, Any]:
        return {"squares": self._squares, "count": self._count}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._squares, self._count = state["squares"], state["count"]


class Steps(NamedTuple):
    """A batch, as one level sees it."""

    z: Tensor
    goal: Tensor
    z_sa: Tensor  # of the action that was taken
    reward: Tensor
    next_z: Tensor
    next_goal: Tensor
    discount: Tensor | float


class Level(nn.Module):
    """It trains one of the policy's actors, and `extractor` if that is `trained_by_agent`."""

    def __init__(
        self,
        setup: Setup,
        hidden: Sequence[int],
        tau: float,
        actor_lr_share: float,
        actor: Actor,
        critic_inputs: int,
        noise: float,
        temperature: float,
        extractor: Extractor | None = None,
    ) -> None:
        super().__init__()
        self.noise, self.temperature, self.tau, self.actor_lr_share = noise, temperature, tau, actor_lr_share
        self.actor = actor
        self.critics = CriticEnsemble(2, critic_inputs, hidden)
        self.target_actor, self.targets = frozen_copy(actor), frozen_copy(self.critics)
        self.actor_optimizer = setup.optimizer(actor.parameters())
        trained = (
            self.critics.parameters() if extractor is None else value_parameters(self.critics, extractor)
        )
        self.critic_optimizer = setup.optimizer(trained)
        self.updates = Tally()

    def explore(self, z: Tensor, goal: Tensor) -> Tensor:
        if self.temperature:
            return self.actor.sample(z, goal)[0]
        action = self.actor(z, goal)
        return (action + self.noise * torch.randn_like(action)).clamp(-1, 1)

    def _next_action(self, z: Tensor, goal: Tensor) -> tuple[Tensor, Tensor | float]:
        """For the target, with its log-probability."""
        if self.temperature:
            return self.actor.sample(z, goal)
        action = self.target_actor(z, goal)
        smoothing = (_TARGET_NOISE * torch.randn_like(action)).clamp(-_TARGET_NOISE_CLIP, _TARGET_NOISE_CLIP)
        return (action + smoothing).clamp(-1, 1), 0.0

    def learn(self, steps: Steps, encode_action: Callable[[Tensor, Tensor], Tensor]) -> Metrics:
        with torch.no_grad():
            action, log_prob = self._next_action(steps.next_z, steps.next_goal)
            next_values = self.targets(torch.cat([encode_action(steps.next_z, action), steps.next_goal], -1))
            target = steps.reward + steps.discount * (next_values.amin(0) - self.temperature * log_prob)
        critic_losses = (self.critics(torch.cat([steps.z_sa, steps.goal], -1)) - target).square().mean(1)
        self.critic_optimizer.minimize(critic_losses.sum())
        metrics = {"critic": critic_losses.detach().mean()}
        self.updates.count += 1
        if self.updates.count % _POLICY_DELAY:
            return metrics

        z, goal = steps.z, steps.goal
        action, log_prob = self.actor.sample(z, goal) if self.temperature else (self.actor(z, goal), 0.0)
        judges = slice(2 if self.temperature else 1)
        value = self.critics(torch.cat([encode_action(z, action), goal], -1), judges).amin(0)
        actor_loss = (self.temperature * log_prob - value).mean()
        self.actor_optimizer.minimize(actor_loss, lr_share=self.actor_lr_share)
        follow(self.targets, self.critics, self.tau)
        follow(self.target_actor, self.actor, self.tau)
        return {**metrics, "actor": actor_loss.detach()}
