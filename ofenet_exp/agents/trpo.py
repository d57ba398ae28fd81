"""TRPO (Schulman et al. 2015): a natural gradient step, shortened until it stays within a KL bound."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.distributions import kl_divergence

from ofenet_exp.agents.feeding import value_parameters
from ofenet_exp.agents.on_policy import OnPolicy, Samples
from ofenet_exp.interfaces import (
    BatchSize,
    Extractor,
    Fraction,
    Inherited,
    Metrics,
    Rate,
    Setup,
    Several,
    Size,
)

_SHRINK, _TRIES = 0.8, 10
_SOLVED = 1e-10


def conjugate_gradient(times: Callable[[Tensor], Tensor], b: Tensor, iterations: int) -> Tensor:
    """Approximately the x with `times(x) == b`, for a positive definite map."""
    x, residual, direction, square = torch.zeros_like(b), b, b, b @ b
    for _ in range(iterations):
        if square < _SOLVED:
            break
        image = times(direction)
        length = square / (direction @ image)
        x, residual = x + length * direction, residual - length * image
        square, before = residual @ residual, square
        direction = residual + square / before * direction
    return x


class TRPO(OnPolicy):
    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        rollout_steps: BatchSize = 5_000,
        gae_lambda: Fraction = 0.97,
        max_kl: Rate = 0.01,
        cg_iterations: Several = 10,
        damping: Rate = 0.1,
        epochs: Several = 5,
        batch_size: Size = 128,
        **settings: Inherited,
    ) -> None:
        super().__init__(setup, extractor, rollout_steps=rollout_steps, gae_lambda=gae_lambda, **settings)
        self.max_kl, self.cg_iterations, self.damping = max_kl, cg_iterations, damping
        self.epochs, self.batch_size = epochs, batch_size
        self.critic_optimizer = setup.optimizer(value_parameters(self.critic, extractor))

    def learn(self, samples: Samples) -> Metrics:
        metrics = self.improve_actor(samples.standardized())
        loss = self._fit_critic(samples, self.critic_optimizer, self.batch_size, self.epochs)
        return {**metrics, "loss/critic": loss}

    def improve_actor(self, samples: Samples) -> Metrics:
        actor, max_kl = self.policy.actor, self.max_kl * self.rate_share
        parameters = list(actor.parameters())
        with torch.no_grad():
            old, start = actor(samples.features), torch.cat([p.flatten() for p in parameters])

        def gain_and_kl() -> tuple[Tensor, Tensor]:
            new = actor(samples.features)
            ratio = (new.log_prob(samples.action) - samples.log_prob).exp()
            return (ratio * samples.advantage).mean(), kl_divergence(old, new).mean()

        def gradient(value: Tensor, again: bool = False) -> Tensor:
            parts = torch.autograd.grad(value, parameters, retain_graph=True, create_graph=again)
            return torch.cat([part.flatten() for part in parts])

        def move_to(weights: Tensor) -> None:
            pieces = weights.split([parameter.numel() for parameter in parameters])
            for parameter, piece in zip(parameters, pieces, strict=True):
                parameter.copy_(piece.view_as(parameter))

        def fisher_times(vector: Tensor) -> Tensor:
            return gradient(kl_slope @ vector) + self.damping * vector

        first_gain, kl = gain_and_kl()
        kl_slope = gradient(kl, again=True)
        direction = conjugate_gradient(fisher_times, gradient(first_gain), self.cg_iterations)
        # To second order, this step reaches the bound exactly.
        step = direction * (2 * max_kl / (direction @ fisher_times(direction)).clamp(min=_SOLVED)).sqrt()
        with torch.no_grad():
            for attempt in range(_TRIES):
                move_to(start + _SHRINK**attempt * step)
                gain, kl = gain_and_kl()
                if kl <= max_kl and gain > first_gain:
                    break
            else:
                move_to(start)
                gain, kl = gain_and_kl()
            return {"loss/actor": -gain, "kl": kl, "entropy": old.entropy().mean()}
