"""TD7's networks, which read an extractor's embedding beside their own normalised first layer."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ofenet_exp.interfaces import Extractor
from ofenet_exp.nets.normalizer import NormalizingPolicy

LEAST_AVERAGE = 1e-8


class AverageNorm(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x / x.abs().mean(-1, keepdim=True).clamp(min=LEAST_AVERAGE)


def plain_mlp(widths: Sequence[int], activation: type[nn.Module]) -> nn.Sequential:
    """With torch's own initial weights."""
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), activation(inplace=True))]
    return nn.Sequential(*layers[:-1])


class BesideEmbedding(nn.Module):
    """The last `embedded` of its inputs pass by the first layer."""

    def __init__(
        self, inputs: int, embedded: int, hidden: Sequence[int], outputs: int, activation: type[nn.Module]
    ) -> None:
        super().__init__()
        self._sizes = [inputs - embedded, embedded]
        self.first, self.norm = nn.Linear(inputs - embedded, hidden[0]), AverageNorm()
        self.rest = plain_mlp([hidden[0] + embedded, *hidden, outputs], activation)

    def forward(self, x: Tensor) -> Tensor:
        raw, embedding = x.split(self._sizes, -1)
        return self.rest(torch.cat([self.norm(self.first(raw)), embedding], -1))


class EmbeddedPolicy(NormalizingPolicy):
    def __init__(
        self, extractor: Extractor, hidden: Sequence[int], action_size: int, normalized: Sequence[int] = ()
    ) -> None:
        super().__init__(extractor, normalized, hidden=list(hidden), action_size=action_size)
        self.actor = BesideEmbedding(
            extractor.state_size, extractor.embedding_sizes[0], hidden, action_size, nn.ReLU
        )

    def forward(self, obs: Tensor) -> Tensor:
        return self.actor(self.encode(obs)).tanh()
