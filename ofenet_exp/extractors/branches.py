"""OFENet's branch, and the two that its paper compares it with. Each joins its inputs."""

from collections.abc import Callable
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Makes linear, batch norm and activation, for the given inputs and outputs.
MakeLayer = Callable[[int, int], nn.Sequential]


class DenseBranch(nn.Module):
    """Each layer's output is joined to its input."""

    def __init__(self, widths: range, make_layer: MakeLayer) -> None:
        super().__init__()
        self.layers = nn.ModuleList(make_layer(width, widths.step) for width in widths[:-1])

    def forward(self, *inputs: Tensor) -> Tensor:
        x = torch.cat(inputs, dim=-1)
        for layer in self.layers:
            x = torch.cat([x, layer(x)], dim=-1)
        return x


class MLPBranch(nn.Sequential):
    def __init__(self, widths: range, make_layer: MakeLayer) -> None:
        super().__init__(*(make_layer(inputs, outputs) for inputs, outputs in pairwise(widths)))

    def forward(self, *inputs: Tensor) -> Tensor:
        return super().forward(torch.cat(inputs, dim=-1))


class ResidualBranch(nn.Module):
    """A shortcut, padded with zeros, passes each pair of layers and joins before the second activation."""

    def __init__(self, widths: range, make_layer: MakeLayer) -> None:
        super().__init__()
        self.layers = nn.ModuleList(make_layer(inputs, outputs) for inputs, outputs in pairwise(widths))

    def forward(self, *inputs: Tensor) -> Tensor:
        x = shortcut = torch.cat(inputs, dim=-1)
        for number, layer in enumerate(self.layers, start=1):
            linear, norm, activation = layer.children()
            x = norm(linear(x))
            if number % 2 == 0 or number == len(self.layers):
                x = shortcut = activation(x + F.pad(shortcut, (0, x.shape[-1] - shortcut.shape[-1])))
            else:
                x = activation(x)
        return x
