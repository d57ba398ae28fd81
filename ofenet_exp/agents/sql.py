"""Soft Q-learning (Haarnoja et al. 2017). The reward scale is the inverse of the temperature."""

import math
from typing import Annotated

import torch
from annotated_types import Ge, Gt
from torch import Tensor

from ofenet_exp.agents.feeding import train_extractor, value_features, value_parameters
from ofenet_exp.agents.off_policy import OffPolicy, normalized_span
from ofenet_exp.agents.realign import Readers
from ofenet_exp.interfaces import (
    Batch,
    BatchSize,
    Extractor,
    Fraction,
    Metrics,
    Rate,
    Settings,
    Setup,
    Several,
    Size,
    Spaces,
    Tally,
    Widths,
)
from ofenet_exp.nets.footprint import mlp_bytes
from ofenet_exp.nets.sampler import SamplerPolicy
from ofenet_exp.nets.targets import follow, frozen_copy

_NARROWEST_KERNEL = 1e-3


def soft_value(values: Tensor, action_size: int) -> Tensor:
    """log ∫ exp Q da, from the values [batch, samples] of uniform actions, whose density is 2^−dim."""
    return values.logsumexp(1) - math.log(values.shape[1]) + action_size * math.log(2)


def stein_direction(fixed: Tensor, scores: Tensor, moved: Tensor) -> Tensor:
    """Where each `moved` particle should go, given ∇ log p at the `fixed` ones. All are [batch, n, dim]."""
    squares = torch.cdist(moved, fixed).square()
    median = squares.flatten(1).median(1).values[:, None, None]
    bandwidth = (median / math.log(fixed.shape[1])).clamp(min=_NARROWEST_KERNEL)
    kernel = (-squares / bandwidth).exp()
    repulsion = 2 / bandwidth * (kernel.sum(2, keepdim=True) * moved - kernel @ fixed)
    return (kernel @ scores + repulsion) / fixed.shape[1]


class SoftQ(OffPolicy):
    policy: SamplerPolicy
    graph_safe = True

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        value_samples: Several = 16,
        particles: Annotated[Several, Ge(4)] = 32,
        hidden: Widths = (200, 200),
        batch_size: BatchSize = 64,
        buffer_size: Size = 1_000_000,
        gamma: Fraction = 0.99,
        tau: Annotated[Fraction, Gt(0)] = 1.0,
        target_every: Size = 1_000,
        n_step: Several = 1,
        reward_scale: Rate = 10.0,
        actor_lr_share: Rate = 0.1,
        normalize_features: bool = False,
        realign: bool = True,
    ) -> None:
        super().__init__()
        self.device, self.action_size = setup.device, setup.spaces.action_size
        self.value_samples, self.particles, self.actor_lr_share = value_samples, particles, actor_lr_share
        self.batch_size, self.n_step, self.target_every = batch_size, n_step, target_every
        self.gamma, self.tau, self.reward_scale, self.realign = gamma, tau, reward_scale, realign

        self.updates = Tally()
        normalized = normalized_span(setup, normalize_features)
        self.policy = SamplerPolicy(extractor, hidden, self.action_size, particles, normalized)
        self.make_buffer(setup, buffer_size)
        self.target = frozen_copy(self.policy.critic)
        self.actor_optimizer = setup.optimizer(self.policy.sampler.parameters())
        self.critic_optimizer = setup.optimizer(value_parameters(self.policy.critic, extractor))

    @staticmethod
    def network_bytes(settings: Settings, spaces: Spaces, features: int) -> int:
        rows, particles = settings["batch_size"], settings["particles"]
        widths = [features + spaces.action_size, *settings["hidden"]]
        return (
            2 * mlp_bytes(widths, rows * max(particles, settings["value_samples"])) + 4 * rows * particles**2
        )

    def readers(self) -> Readers:
        return [self.policy.sampler], [self.policy.critic, self.target]

    def draw(self, z: Tensor, samples: int) -> Tensor:
        return self.policy.unsquashed(z, torch.randn(len(z), samples, self.action_size, device=self.device))

    def act_on_device(self, obs: Tensor) -> Tensor:
        return self.draw(self.policy.encode(obs), 1)[:, 0].tanh()

    def update(self) -> Metrics:
        extractor_metrics = train_extractor(self)
        batch = self.buffer.sample(self.batch_size, gamma=self.gamma, n_step=self.n_step)
        losses = {"loss/critic": self.fit_critic(batch), "loss/actor": self.fit_sampler(batch.obs)}
        self.updates.tick()
        if self.updates.is_multiple_of(self.target_every):
            follow(self.target, self.policy.critic, self.tau)
        return {**extractor_metrics, **losses}

    def fit_critic(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            shape = (len(batch.obs), self.value_samples, self.action_size)
            uniform = 2 * torch.rand(shape, device=self.device) - 1
            next_values = self.policy.values(self.target, self.extractor.encode(batch.next_obs), uniform)
            next_value = soft_value(next_values, self.action_size)
            target = self.reward_scale * batch.reward + batch.discount * next_value
        values = self.policy.critic(value_features(self.extractor, batch.obs, batch.action))[0]
        loss = (values - target).square().mean()
        self.critic_optimizer.minimize(loss)
        return loss.detach()

    def fit_sampler(self, obs: Tensor) -> Tensor:
        """A Stein step towards exp Q, in the space before the tanh. Returns minus the samples' mean value."""
        with torch.no_grad():
            z = self.extractor.encode(obs)
            fixed = self.draw(z, self.particles - self.particles // 2)
        actions = fixed.tanh().requires_grad_()
        values = self.policy.values(self.policy.critic, z, actions)
        (slopes,) = torch.autograd.grad(values.sum(), actions)
        moved = self.draw(z, self.particles // 2)
        with torch.no_grad():
            # The gradient of Q(tanh u) + log(1 − tanh² u) with respect to u
            scores = slopes * (1 - actions.square()) - 2 * actions
            direction = stein_direction(fixed, scores, moved)
        self.actor_optimizer.minimize(-(moved * direction).sum(2).mean(), lr_share=self.actor_lr_share)
        return -values.detach().mean()
