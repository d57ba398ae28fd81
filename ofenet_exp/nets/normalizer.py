"""Scaling by running statistics."""

import torch
from torch import Tensor, nn

_EPS, _LIMIT = 1e-8, 10.0


class Normalizer(nn.Module):
    """Until its first `update`, it only clips."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.tensor(0))

    def update(self, rows: Tensor) -> None:
        self.count += len(rows)
        share, shift = len(rows) / self.count, rows.mean(0) - self.mean
        self.mean += share * shift
        self.variance.lerp_(rows.var(0, correction=0), share).add_(share * (1 - share) * shift.square())

    def scale(self, x: Tensor) -> Tensor:
        return (x * (self.variance + _EPS).rsqrt()).clamp(-_LIMIT, _LIMIT)

    def forward(self, x: Tensor) -> Tensor:
        return self.scale(x - self.mean)
