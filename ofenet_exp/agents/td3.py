"""TD3 (Fujimoto et al. 2018). DDPG is the same with one critic, no delay and no smoothing."""

from typing import Annotated, Any, Literal

import torch
from annotated_types import Gt
from torch import Tensor

from ofenet_exp.agents.off_policy import OffPolicy, normalized_span
from ofenet_exp.agents.realign import Readers
from ofenet_exp.agents.shared import train_extractor, value_features, value_parameters
from ofenet_exp.interfaces import (
    Batch,
    BatchSize,
    Extractor,
    Fraction,
    Metrics,
    NotNegative,
    Rate,
    Settings,
    Setup,
    Several,
    Size,
    Spaces,
    Tally,
    Transition,
    Widths,
)
from ofenet_exp.nets.deterministic import DeterministicPolicy
from ofenet_exp.nets.ensemble import CriticEnsemble
from ofenet_exp.nets.footprint import mlp_bytes
from ofenet_exp.nets.targets import follow, frozen_copy

_OU_THETA = 0.15


class TD3(OffPolicy):
    policy: DeterministicPolicy
    drift: Tensor
    graph_safe = True

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        n_critics: Several = 2,
        policy_delay: Size = 2,
        target_noise: NotNegative = 0.2,
        target_noise_clip: Rate = 0.5,
        exploration: Literal["gaussian", "ou"] = "gaussian",
        exploration_noise: NotNegative = 0.1,
        hidden: Widths = (400, 300),
        batch_size: BatchSize = 100,
        buffer_size: Size = 1_000_000,
        gamma: Fraction = 0.99,
        tau: Annotated[Fraction, Gt(0)] = 0.005,
        n_step: Several = 1,
        reward_scale: Rate = 1.0,
        actor_lr_share: Rate = 1.0,
        normalize_features: bool = False,
        realign: bool = True,
        reset_every: Size | None = None,
        recency: Size | None = None,
    ) -> None:
        super().__init__()
        self.steps_between_resets, self._recency = reset_every, recency
        self.device, self.action_size = setup.device, setup.spaces.action_size
        self.n_critics, self.policy_delay, self.steps_per_cycle = n_critics, policy_delay, policy_delay
        self.target_noise, self.target_noise_clip = target_noise, target_noise_clip
        self.exploration_noise, self.persistence = exploration_noise, (exploration == "ou") * (1 - _OU_THETA)
        self.batch_size, self.n_step, self.actor_lr_share = batch_size, n_step, actor_lr_share
        self.gamma, self.tau, self.reward_scale, self.realign = gamma, tau, reward_scale, realign

        self.updates = Tally()
        self.register_buffer("drift", torch.zeros(setup.num_envs, self.action_size))
        normalized = normalized_span(setup, normalize_features)
        self.policy = DeterministicPolicy(extractor, hidden, self.action_size, normalized)
        self.make_buffer(setup, buffer_size)
        self.critics = CriticEnsemble(n_critics, extractor.state_action_size, hidden)
        self.target_actor, self.targets = frozen_copy(self.policy.actor), frozen_copy(self.critics)
        self.actor_optimizer = setup.optimizer(self.policy.actor.parameters())
        self.critic_optimizer = setup.optimizer(value_parameters(self.critics, extractor))

    @staticmethod
    def network_bytes(settings: Settings, spaces: Spaces, features: int) -> int:
        widths = [features + spaces.action_size, *settings["hidden"]]
        return (settings["n_critics"] + 1) * mlp_bytes(widths, settings["batch_size"])

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        return {} if settings["target_noise"] else {"target_noise_clip": 0.5}  # which then does nothing

    def readers(self) -> Readers:
        return [self.policy.actor, self.target_actor], [self.critics, self.targets]

    def act_on_device(self, obs: Tensor) -> Tensor:
        self.drift.mul_(self.persistence).add_(torch.randn_like(self.drift), alpha=self.exploration_noise)
        return (self.policy(obs) + self.drift).clamp(-1, 1)

    def observe(self, transition: Transition) -> None:
        super().observe(transition)
        ended = torch.as_tensor(transition.terminated | transition.truncated, device=self.device)
        self.drift.masked_fill_(ended[:, None], 0)

    def update(self) -> Metrics:
        extractor_metrics = train_extractor(self)
        self.updates.tick()
        batch = self.buffer.sample(
            self.batch_size, gamma=self.gamma, n_step=self.n_step, recency=self._recency
        )
        smoothing = self.target_noise * torch.randn(self.batch_size, self.action_size, device=self.device)
        smoothing.clamp_(-self.target_noise_clip, self.target_noise_clip)
        actors_turn = self.updates.is_multiple_of(self.policy_delay)
        return {**extractor_metrics, **self.learn(batch, smoothing, actors_turn)}

    def learn(self, batch: Batch, smoothing: Tensor, actors_turn: bool) -> Metrics:
        extractor, actor = self.extractor, self.policy.actor
        with torch.no_grad():
            next_z = extractor.encode(batch.next_obs)
            next_action = (self.target_actor(next_z).tanh() + smoothing).clamp(-1, 1)
            next_value = self.targets(extractor.encode_action(next_z, next_action)).amin(0)
            target = self.reward_scale * batch.reward + batch.discount * next_value
        values = self.critics(value_features(extractor, batch.obs, batch.action))
        critic_losses = (values - target).square().mean(1)
        self.critic_optimizer.minimize(critic_losses.sum())
        metrics = {"loss/critic": critic_losses.detach().mean()}
        if not actors_turn:
            return metrics

        # The first critic alone judges the actor, through the extractor's action branch.
        with torch.no_grad():
            z = extractor.encode(batch.obs)
        actor_loss = -self.critics(extractor.encode_action(z, actor(z).tanh()), slice(1)).mean()
        self.actor_optimizer.minimize(actor_loss, lr_share=self.actor_lr_share)
        follow(self.targets, self.critics, self.tau)
        follow(self.target_actor, actor, self.tau)
        return {**metrics, "loss/actor": actor_loss.detach()}
