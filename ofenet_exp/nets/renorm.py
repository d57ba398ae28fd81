"""Batch renormalisation (Ioffe 2017), and CrossQ's networks."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MOMENTUM, EPS = 0.01, 1e-3
MOST_SCALE, MOST_SHIFT = 3.0, 5.0
PLAIN_PASSES = 100_000


class BatchRenorm(nn.Module):
    """Batch norm at first. Later a batch is normalised as by the running statistics, within limits."""

    mean: Tensor
    variance: Tensor
    passes: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(size)), nn.Parameter(torch.zeros(size))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("passes", torch.tensor(0))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return F.batch_norm(x, self.mean, self.variance, self.weight, self.bias, eps=EPS)
        mean, variance = torch.batch_norm_update_stats(x.detach(), None, None, 0)  # the biased variance
        spread, settled = (self.variance + EPS).sqrt(), self.passes >= PLAIN_PASSES
        r = ((variance + EPS).sqrt() / spread).clamp(1 / MOST_SCALE, MOST_SCALE).where(settled, 1)
        d = ((mean - self.mean) / spread).clamp(-MOST_SHIFT, MOST_SHIFT).where(settled, 0)
        self.mean.lerp_(mean, MOMENTUM)
        self.variance.lerp_(variance, MOMENTUM)
        self.passes += 1
        return F.batch_norm(x, None, None, self.weight * r, self.bias.addcmul(self.weight, d), True, eps=EPS)


def renormed_mlp(inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
    """Every linear layer reads a normalised input."""
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise([inputs, *hidden, outputs]):
        layers += [BatchRenorm(fan_in), nn.Linear(fan_in, fan_out), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])
