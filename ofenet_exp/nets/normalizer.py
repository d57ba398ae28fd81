"""Scaling by running statistics."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ofenet_exp.interfaces import Extractor, Policy, Spaces
from ofenet_exp.nets.later_buffers import add_later_buffer

_LIMIT = 10.0
# A spread below these is rounding: float64's near zero, and float32's as a share of the mean.
_FLOOR, _LEAST_SHARE = 1e-30, 1e-6


class Normalizer(nn.Module):
    """Until its first `update`, it only clips. In float32, a millionth row would move nothing."""

    mean: Tensor
    variance: Tensor
    count: Tensor
    floor: Tensor

    def __init__(self, size: int, older_floor: float = 1e-8) -> None:
        """`older_floor` is that of the runs whose files hold none."""
        super().__init__()
        add_later_buffer(self, "floor", torch.tensor(_FLOOR), torch.tensor(older_floor))
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(size, dtype=torch.float64))
        self.register_buffer("count", torch.tensor(0))

    def update(self, rows: Tensor) -> None:
        self.count += len(rows := rows.double())
        share, shift = len(rows) / self.count.double(), rows.mean(0) - self.mean
        self.mean += share * shift
        self.variance.lerp_(rows.var(0, correction=0), share).add_(share * (1 - share) * shift.square())
        self.variance.clamp_(min=(_LEAST_SHARE * self.mean).square())

    def scale(self, x: Tensor) -> Tensor:
        return (x * (self.variance.float() + self.floor).rsqrt()).clamp(-_LIMIT, _LIMIT)

    def forward(self, x: Tensor) -> Tensor:
        return self.scale(x - self.mean.float())


def plain_entries(spaces: Spaces) -> tuple[int, int]:
    """Where an observation has neither frames nor the action mask."""
    return spaces.pixels, spaces.obs_size - spaces.masked * spaces.action_size


class NormalizingPolicy(Policy):
    """Normalises the span `normalized` of an observation before the extractor sees it, if there is one.

    An off-policy agent does it there, so that the extractor's inputs and targets are scaled too.
    """

    def __init__(self, extractor: Extractor, normalized: Sequence[int], **arguments: Any) -> None:
        super().__init__(extractor, **arguments, **({"normalized": list(normalized)} if normalized else {}))
        self._span = slice(*normalized or [0])
        self.normalizer = Normalizer(normalized[1] - normalized[0], older_floor=1e-16) if normalized else None

    def track(self, obs: Tensor) -> None:
        assert self.normalizer
        self.normalizer.update(obs[:, self._span])

    def inputs(self, obs: Tensor) -> Tensor:
        if not self.normalizer:
            return obs
        span = self._span
        return torch.cat([obs[..., : span.start], self.normalizer(obs[..., span]), obs[..., span.stop :]], -1)

    def encode(self, obs: Tensor) -> Tensor:
        return self.extractor.encode(self.inputs(obs))
