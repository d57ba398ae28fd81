"""Plain layers, with the papers' initialisation."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import nn

_SMALL_WEIGHT = 3e-3


def linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def mlp(inputs: int, hidden: Sequence[int], outputs: int, small_output: bool = False) -> nn.Sequential:
    """With `small_output`, a tanh that follows starts far from saturation."""
    linears = [linear(fan_in, fan_out) for fan_in, fan_out in pairwise([inputs, *hidden, outputs])]
    if small_output:
        nn.init.uniform_(linears[-1].weight, -_SMALL_WEIGHT, _SMALL_WEIGHT)
    return nn.Sequential(*(part for layer in linears[:-1] for part in (layer, nn.ReLU())), linears[-1])


def tanh_mlp(inputs: int, hidden: Sequence[int], outputs: int, output_gain: float) -> nn.Sequential:
    """The on-policy agents' network, with orthogonal weights."""
    linears = [linear(fan_in, fan_out) for fan_in, fan_out in pairwise([inputs, *hidden, outputs])]
    for layer in linears:
        nn.init.orthogonal_(layer.weight, output_gain if layer is linears[-1] else math.sqrt(2))
    return nn.Sequential(*(part for layer in linears[:-1] for part in (layer, nn.Tanh())), linears[-1])
