"""SimbaV2's network (Lee et al. 2025), whose features stay on the unit sphere."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofenet_exp.interfaces import Several
from ofenet_exp.nets.mlp import orthogonal

LEAST_LENGTH = 1e-8
_CONSTANT_INPUT, _EXPANSION = 3.0, 4


class UnitLength(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(x, dim=-1, eps=LEAST_LENGTH)


class Gain(nn.Module):
    def __init__(self, width: int, start: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full([width], start))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * x


class Block(nn.Module):
    """A step along the sphere, of a learned `share` of the way to what two layers propose."""

    def __init__(self, width: int, inner: int, share: float) -> None:
        super().__init__()
        gain = Gain(inner, math.sqrt(2 / inner))
        self.proposal = nn.Sequential(
            orthogonal(width, inner), gain, nn.ReLU(), orthogonal(inner, width), UnitLength()
        )
        # The share's weights start as small as the others, so that Adam moves them at a like pace.
        self.share, self.pace = Gain(width, width**-0.5), share * width**0.5
        self.unit = UnitLength()

    def forward(self, x: Tensor) -> Tensor:
        return self.unit(x.add(self.share(self.proposal(x) - x), alpha=self.pace))


class Hyperspherical(nn.Module):
    """One block for each of `hidden`, four times as wide inside. The outputs are shared out among `heads`."""

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, heads: Several = 1) -> None:
        super().__init__()
        width, share = hidden[0], 1 / (len(hidden) + 1)
        gain = Gain(width, math.sqrt(2 / width))
        self.embedding = nn.Sequential(UnitLength(), orthogonal(inputs + 1, width), gain, UnitLength())
        self.blocks = nn.Sequential(*(Block(width, _EXPANSION * each, share) for each in hidden))
        self.heads = nn.ModuleList(
            nn.Sequential(orthogonal(width, width), Gain(width, 1.0), orthogonal(width, size, bias=True))
            for size in filter(None, ((outputs + index) // heads for index in range(heads)))
        )

    def forward(self, x: Tensor) -> Tensor:
        """The constant input keeps the length of the others, which the sphere would lose."""
        x = self.blocks(self.embedding(F.pad(x, (0, 1), value=_CONSTANT_INPUT)))
        return torch.cat([head(x) for head in self.heads], -1)
