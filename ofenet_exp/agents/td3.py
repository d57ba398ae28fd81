"""TD3 (Fujimoto et al. 2018). DDPG is the same with one critic, no delay and no smoothing."""

from typing import Any, Literal

import torch
from torch import Tensor

from ofenet_exp.agents.actor_critic import ActorCritic
from ofenet_exp.agents.realign import Readers
from ofenet_exp.interfaces import (
    BatchSize,
    Extractor,
    Inherited,
    Metrics,
    NotNegative,
    Rate,
    Settings,
    Setup,
    Size,
    Spaces,
    Transition,
    Widths,
)
from ofenet_exp.interfaces.modes import in_mode
from ofenet_exp.nets.deterministic import DeterministicPolicy
from ofenet_exp.nets.targets import follow, frozen_copy

_OU_THETA = 0.15


class TD3(ActorCritic):
    policy: DeterministicPolicy
    drift: Tensor
    graph_safe = targets_wait_for_actor = True

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        policy_delay: Size | None = 2,
        actor_value: Literal["mean", "min", "first"] = "first",
        target_noise: NotNegative = 0.2,
        target_noise_clip: Rate = 0.5,
        exploration: Literal["gaussian", "ou"] = "gaussian",
        exploration_noise: NotNegative = 0.1,
        hidden: Widths = (400, 300),
        batch_size: BatchSize = 100,
        actor_lr_share: Rate = 1.0,
        **settings: Inherited,
    ) -> None:
        settings |= {"policy_delay": policy_delay, "actor_value": actor_value}
        super().__init__(setup, extractor, hidden=hidden, batch_size=batch_size, **settings)
        self.target_noise, self.target_noise_clip = target_noise, target_noise_clip
        self.exploration_noise, self.persistence = exploration_noise, (exploration == "ou") * (1 - _OU_THETA)
        self.actor_lr_share, self.target_actor = actor_lr_share, frozen_copy(self.policy.actor)
        self.register_buffer("drift", torch.zeros(setup.num_envs, self.action_size))

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        values = ActorCritic.resolve(settings, spaces)
        values.pop("tau", None)  # the actor has a target in any case
        return values | ({} if settings["target_noise"] else {"target_noise_clip": 0.5})

    def make_policy(self, *arguments: Any) -> DeterministicPolicy:
        return DeterministicPolicy(*arguments)

    def readers(self) -> Readers:
        of_states, of_actions = super().readers()
        return [*of_states, self.target_actor], of_actions

    def act_on_device(self, obs: Tensor) -> Tensor:
        self.drift.mul_(self.persistence).add_(torch.randn_like(self.drift), alpha=self.exploration_noise)
        return (self.policy(obs) + self.drift).clamp(-1, 1)

    def observe(self, transition: Transition) -> None:
        super().observe(transition)
        ended = torch.as_tensor(transition.terminated | transition.truncated, device=self.device)
        self.drift.masked_fill_(ended[:, None], 0)

    def next_action(self, next_z: Tensor) -> tuple[Tensor, None]:
        limit = self.target_noise_clip
        smoothing = (self.target_noise * self.noise(len(next_z))).clamp(-limit, limit)
        return (self.target_actor(next_z).tanh() + smoothing).clamp(-1, 1), None

    def actor_loss(self, value: Tensor) -> Tensor:
        return -value.mean()

    def fit_actor(self, z: Tensor, next_z: Tensor) -> Metrics:
        with in_mode(actor := self.policy.actor, training=True):
            action = actor(z).tanh()
        self.step_actor(loss := self.actor_loss(self.judged(z, action)), self.actor_lr_share)
        follow(self.target_actor, actor, self.tau)
        return {"loss/actor": loss.detach()}
