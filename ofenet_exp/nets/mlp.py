"""Plain layers, with the papers' initialisation."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

_SMALL_WEIGHT = 3e-3


def linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def halved_product(x: Tensor, weight: Tensor) -> Tensor:
    """Without the bias. Torch sums in float32, and rounds the result to bfloat16 too."""
    return (x.bfloat16() @ weight.bfloat16().mT).float()


def orthogonal(inputs: int, outputs: int, bias: bool = False) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.orthogonal_(layer.weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def mlp(inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
    linears = [linear(fan_in, fan_out) for fan_in, fan_out in pairwise([inputs, *hidden, outputs])]
    return nn.Sequential(*(part for layer in linears[:-1] for part in (layer, nn.ReLU())), linears[-1])


def quiet_mlp(inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
    """Its outputs start small, so that a tanh that follows is far from saturation."""
    network = mlp(inputs, hidden, outputs)
    nn.init.uniform_(network.get_parameter(f"{len(network) - 1}.weight"), -_SMALL_WEIGHT, _SMALL_WEIGHT)
    return network


def tanh_mlp(inputs: int, hidden: Sequence[int], outputs: int, output_gain: float) -> nn.Sequential:
    """The on-policy agents' network, with orthogonal weights."""
    linears = [linear(fan_in, fan_out) for fan_in, fan_out in pairwise([inputs, *hidden, outputs])]
    for layer in linears:
        nn.init.orthogonal_(layer.weight, output_gain if layer is linears[-1] else math.sqrt(2))
    return nn.Sequential(*(part for layer in linears[:-1] for part in (layer, nn.Tanh())), linears[-1])
