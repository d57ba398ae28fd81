"""Plain layers, with the papers' initialisation."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn


def linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def mlp(inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise([inputs, *hidden, outputs]):
        layers += [linear(fan_in, fan_out), nn.ReLU()]
    return nn.Sequential(*layers[:-1])
