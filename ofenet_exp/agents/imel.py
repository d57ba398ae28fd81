"""IMeL (Varoli et al. 2020): improve each step's mean action, remember it, and interpolate the memory."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Normal

from ofenet_exp.agents.feeding import value_parameters
from ofenet_exp.agents.on_policy import OnPolicy, Samples
from ofenet_exp.buffers.rollout import obs_type
from ofenet_exp.interfaces import (
    BatchSize,
    Extractor,
    Inherited,
    Many,
    Metrics,
    Rate,
    Settings,
    Setup,
    Several,
    Size,
    Spaces,
    Transition,
    Widths,
)
from ofenet_exp.nets.footprint import mlp_bytes
from ofenet_exp.nets.interpolators import LATENT_SIZE, InterpolatorName
from ofenet_exp.nets.memory import MemoryPolicy

_CONTEXT_POINTS = 512
_BYTES_FOR_A_PAIR = 16  # of a target and a context point: the weight, its logit, and their gradients


def improve(mean: Tensor, std: Tensor, action: Tensor, advantage: Tensor, kl: float) -> tuple[Tensor, Tensor]:
    """Each row's mean, and the spread, after a step along the policy gradient that has this mean KL."""
    tiny = torch.finfo(advantage.dtype).tiny
    weight = (advantage / advantage.abs().max().clamp(min=tiny))[:, None]  # so that no square overflows
    mean_slope = weight * (action - mean) / std**2
    std_slope = weight * ((action - mean) ** 2 - std**2) / std**3
    rate = math.sqrt(2 * kl) * (mean_slope / std).square().sum(1).mean().clamp(min=tiny).rsqrt()
    return mean + rate * mean_slope, std + rate * std_slope.mean(0)


class IMeL(OnPolicy):
    """A trajectory is one environment's part of a rollout, so episodes may have any length, or no end."""

    policy: MemoryPolicy  # type: ignore[assignment]
    std: Tensor
    played_means: Tensor
    latent_noise: Tensor
    discrete_actions = multi_discrete_actions = False

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        interpolator: InterpolatorName = "kernel",
        step_kl: Rate = 0.5,
        first_std: Rate = 0.6,
        min_std: Rate = 0.1,
        rollout_steps: BatchSize = 128,
        memory_size: BatchSize = 4096,
        context_points: Many = _CONTEXT_POINTS,
        epochs: Several = 2,
        hidden: Widths = (64, 32),
        critic_hidden: Widths = (64, 64),
        critic_epochs: Several = 5,
        batch_size: Size = 128,
        **settings: Inherited,
    ) -> None:
        super().__init__(setup, extractor, rollout_steps=rollout_steps, hidden=critic_hidden, **settings)
        self.realign = False
        self.step_kl, self.min_std, self.context_points = step_kl, min_std, context_points
        self.epochs, self.critic_epochs, self.batch_size = epochs, critic_epochs, batch_size
        spaces, envs = setup.spaces, setup.num_envs
        shape = (max(envs, memory_size // rollout_steps), rollout_steps, spaces.obs_size)
        normalize = self.policy.normalizer is not None
        self.policy = MemoryPolicy(
            extractor, interpolator, hidden, shape, obs_type(spaces).name, spaces.action_size, normalize
        )
        self.register_buffer("std", torch.full([spaces.action_size], first_std))
        self.register_buffer("played_means", torch.zeros(rollout_steps, envs, spaces.action_size))
        self.register_buffer("latent_noise", torch.randn(envs, LATENT_SIZE))
        self.optimizer = setup.optimizer(self.policy.interpolator.parameters())
        self.critic_optimizer = setup.optimizer(value_parameters(self.critic, extractor))

    @staticmethod
    def check(settings: Settings, spaces: Spaces) -> dict[str, str]:
        problems, least = {}, 2 * settings["rollout_steps"]
        if settings["memory_size"] < least:
            problems["memory_size"] = (
                f"it has to hold two trajectories, as target and as context. Use at least {least}, "
                "or lower agent.rollout_steps."
            )
        if settings["first_std"] < settings["min_std"]:
            problems["first_std"] = f"it is below agent.min_std={settings['min_std']}. Change one of the two."
        return problems

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        unused = {"context_points": _CONTEXT_POINTS} if settings["interpolator"] == "mlp" else {}
        return OnPolicy.resolve(settings, spaces) | unused

    @classmethod
    def resolve_pairing(cls, settings: Settings, extractor: type[Extractor], its_settings: Settings) -> dict:
        return {"realign": False}  # the interpolator is fitted again after each move of the features

    @staticmethod
    def storage_bytes(settings: Settings, spaces: Spaces, steps: int) -> int:
        """Evaluation has its own copy of the memory."""
        step = spaces.obs_size * obs_type(spaces).itemsize + 4 * spaces.action_size
        return OnPolicy.storage_bytes(settings, spaces, steps) + 2 * step * settings["memory_size"]

    @staticmethod
    def network_bytes(settings: Settings, spaces: Spaces, features: int) -> int:
        targets, context = settings["rollout_steps"], settings["context_points"]
        critic = mlp_bytes([features, *settings["critic_hidden"], 1], targets)
        rows = settings["memory_size"] + context
        interpolator = mlp_bytes([features, *settings["hidden"], spaces.action_size], rows)
        return critic + interpolator + _BYTES_FOR_A_PAIR * targets * context

    def _draw_actions(self, obs: Tensor) -> Tensor:
        mean = self.played_means[self.rollout.steps_taken] = self.policy.mean(obs, self.latent_noise)
        return mean + self.std * torch.randn_like(mean)

    def _log_prob_as_drawn(self, features: Tensor, action: Tensor) -> Tensor:
        return Normal(self.played_means.flatten(0, 1), self.std, validate_args=False).log_prob(action).sum(1)

    def observe(self, transition: Transition) -> None:
        """A neural process keeps its latent for a whole episode."""
        super().observe(transition)
        for env in (transition.terminated | transition.truncated).nonzero()[0]:
            self.latent_noise[env].normal_()

    def update(self) -> Metrics:
        """The interpolator learns last, when the features have moved."""
        return {**super().update(), **self.regress()} if self.rollout.full else {}

    def learn(self, samples: Samples) -> Metrics:
        played, kl = self.played_means.flatten(0, 1), self.step_kl * self.rate_share
        means, std = improve(played, self.std, samples.action, samples.advantage, kl)
        metrics = {"kl": ((means - played) / self.std).square().sum(1).mean() / 2, "std": self.std.mean()}
        self.std.copy_(std.clamp(min=self.min_std))
        grid = self.played_means.shape[:2]  # [time, environment]
        self.policy.remember(*(rows.unflatten(0, grid).transpose(0, 1) for rows in (samples.obs, means)))
        loss = self._fit_critic(samples, self.critic_optimizer, self.batch_size, self.critic_epochs)
        return {**metrics, "loss/critic": loss}

    def regress(self) -> Metrics:
        """Each stored trajectory in turn is the target, and points of the others are its context."""
        memory, (capacity, length, _) = self.policy.pairs(), self.policy.means.shape
        size, losses = len(memory.means), []
        turns = torch.cat([torch.randperm(capacity) for _ in range(self.epochs)]).tolist()
        for done, turn in enumerate(turns):  # a memory that is not yet full is gone through more often
            start = turn * length % size
            beyond = torch.randint(size - length or size, [self.context_points], device=self.device)
            context = memory.at((start + length + beyond) % size)
            loss = self.policy.interpolator.loss(memory.at(slice(start, start + length)), context)
            # At a steady rate, the policy would lean towards the last few targets.
            self.optimizer.minimize(loss, lr_share=1 - done / len(turns))
            losses.append(loss.detach())
        self.policy.forget_context()
        return {"loss/interpolator": torch.stack(losses).mean()}
