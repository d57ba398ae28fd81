"""Many critics, evaluated as one batched product for each layer."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class CriticEnsemble(nn.Module):
    """Each hidden layer is linear, then optionally dropout and LayerNorm (as in DroQ), then ReLU."""

    def __init__(
        self, members: int, inputs: int, hidden: Sequence[int], dropout: float = 0.0, layer_norm: bool = False
    ) -> None:
        super().__init__()
        self.dropout = dropout
        shapes = [(fan_out, fan_in) for fan_in, fan_out in pairwise([inputs, *hidden, 1])]
        self.weights = nn.ParameterList(
            torch.stack([nn.init.xavier_uniform_(torch.empty(shape)) for _ in range(members)])
            for shape in shapes
        )
        self.biases = nn.ParameterList(torch.zeros(members, fan_out) for fan_out, _ in shapes)
        normalised = hidden if layer_norm else ()
        self.gains = nn.ParameterList(torch.ones(members, width) for width in normalised)
        self.shifts = nn.ParameterList(torch.zeros(members, width) for width in normalised)

    def forward(self, x: Tensor, members: Tensor | slice = slice(None)) -> Tensor:
        """Values of shape [members, batch]. Dropout is always on, for targets and the actor too."""
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            weight = weight[members]
            x = torch.baddbmm(bias[members, None], x.expand(len(weight), -1, -1), weight.mT)
            if layer == len(self.weights) - 1:
                break
            if self.dropout:
                x = F.dropout(x, self.dropout)
            if self.gains:
                x = F.layer_norm(x, x.shape[-1:])
                x = torch.addcmul(self.shifts[layer][members, None], x, self.gains[layer][members, None])
            x = x.relu()
        return x.squeeze(-1)
