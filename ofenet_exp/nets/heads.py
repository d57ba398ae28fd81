"""What a critic's outputs mean, and how they learn: a value, chances of fixed atoms, or quantiles."""

from abc import ABC, abstractmethod
from typing import Annotated

import torch
import torch.nn.functional as F
from annotated_types import Ge
from torch import Tensor, nn

from ofenet_exp.interfaces import Many, Rate


def project(returns: Tensor, probabilities: Tensor, support: Tensor) -> Tensor:
    """Share each return's probability between the two atoms around it."""
    last = len(support) - 1
    places = ((returns - support[0]) / (support[-1] - support[0]) * last).clamp(0, last)
    lower = places.long().clamp(0, last - 1)
    upper_mass = probabilities * (places - lower)
    projected = torch.zeros_like(probabilities).scatter_add_(1, lower, probabilities - upper_mass)
    return projected.scatter_add_(1, lower + 1, upper_mass)


def quantile_losses(quantiles: Tensor, targets: Tensor) -> Tensor:
    """The quantile Huber loss over all pairs: summed over the quantiles, and averaged over the targets."""
    count = quantiles.shape[-1]
    levels = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    quantiles, targets = torch.broadcast_tensors(quantiles[..., None], targets[..., None, :])
    weights = torch.where(targets < quantiles, 1 - levels, levels)
    return (weights * F.huber_loss(quantiles, targets, reduction="none")).mean(-1).sum(-1)


class Head(nn.Module, ABC):
    """Built as `cls(**options)`. Outputs are [critics, batch], with a last axis if each has several."""

    outputs = 1

    @abstractmethod
    def value(self, outputs: Tensor) -> Tensor:
        """The expected returns, [critics, batch]."""

    @abstractmethod
    def target(self, next_outputs: Tensor, next_value: Tensor, reward: Tensor, discount: Tensor) -> Tensor:
        """What every critic learns. `next_value` is what the agent makes of the values of `next_outputs`."""

    @abstractmethod
    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        """For each critic and transition."""


class Scalar(Head):
    def value(self, outputs: Tensor) -> Tensor:
        return outputs

    def target(self, next_outputs: Tensor, next_value: Tensor, reward: Tensor, discount: Tensor) -> Tensor:
        return reward + discount * next_value

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(outputs, target.expand_as(outputs), reduction="none")


def _nearest(head: Head, outputs: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    """The outputs of the critic whose mean is nearest to `value`, and the shift that makes the two equal."""
    gaps = value - head.value(outputs)
    nearest = gaps.abs().argmin(0, keepdim=True)
    return outputs.take_along_dim(nearest[..., None], 0)[0], gaps.take_along_dim(nearest, 0).T


class Categorical(Head):
    """Logits of evenly spaced returns within ±`bound`, as in C51."""

    support: Tensor

    def __init__(self, atoms: Annotated[Many, Ge(2)] = 101, bound: Rate = 5.0) -> None:
        super().__init__()
        self.outputs, self.bound = atoms, bound
        self.register_buffer("support", torch.linspace(-bound, bound, atoms))

    def value(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(-1) * self.support).sum(-1)

    def target(self, next_outputs: Tensor, next_value: Tensor, reward: Tensor, discount: Tensor) -> Tensor:
        logits, shift = _nearest(self, next_outputs, next_value)
        returns = reward[:, None] + discount[:, None] * (self.support + shift)
        return project(returns, logits.softmax(-1), self.support)

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        return -(target * outputs.log_softmax(-1)).sum(-1)


class Quantile(Head):
    """The return's quantiles at the levels (i + 0.5) / N, as in QR-DQN."""

    def __init__(self, quantiles: Annotated[Many, Ge(2)] = 25) -> None:
        super().__init__()
        self.outputs = quantiles

    def value(self, outputs: Tensor) -> Tensor:
        return outputs.mean(-1)

    def target(self, next_outputs: Tensor, next_value: Tensor, reward: Tensor, discount: Tensor) -> Tensor:
        quantiles, shift = _nearest(self, next_outputs, next_value)
        return reward[:, None] + discount[:, None] * (quantiles + shift)

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        return quantile_losses(outputs, target)
