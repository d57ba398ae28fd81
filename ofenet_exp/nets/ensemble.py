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

    def forward(self, x: Tensor, members: Tensor | slice | None = None) -> Tensor:
        """Values of shape [members, batch]. Dropout is always on, for targets and the actor too."""
        weights, biases, gains, shifts = self.chosen(members)
        for layer, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            x = self.linear(x, weight, bias)
            if layer == len(weights) - 1:
                break
            if self.dropout:
                x = F.dropout(x, self.dropout)
            if gains:
                x = torch.addcmul(
                    shifts[layer][:, None], F.layer_norm(x, x.shape[-1:]), gains[layer][:, None]
                )
            x = x.relu()
        return x.squeeze(-1)

    def chosen(self, members: Tensor | slice | None) -> list[list[Tensor]]:
        """These members' weights, biases, gains and shifts."""
        kinds = (self.weights, self.biases, self.gains, self.shifts)
        if not isinstance(members, Tensor):
            return [[part if members is None else part[members] for part in kind] for kind in kinds]
        # One copy and one gather take fewer operators than a gather for each tensor.
        parts = [part.flatten(1) for kind in kinds for part in kind]
        pieces = iter(torch.cat(parts, 1)[members].split([part.shape[1] for part in parts], 1))
        return [[next(pieces).unflatten(1, part.shape[1:]) for part in kind] for kind in kinds]

    @staticmethod
    def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """With the weights on the left, their gradient is already laid out as they are."""
        return torch.baddbmm(bias[:, :, None], weight, x.mT.expand(len(weight), -1, -1)).mT
