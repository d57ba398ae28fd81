"""Several critics as one module, and the step that they take together."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofenet_exp.interfaces import Optimizer
from ofenet_exp.interfaces.modes import in_mode
from ofenet_exp.nets.heads import Head
from ofenet_exp.nets.mlp import halved_product
from ofenet_exp.nets.projection import Projection, project_weights
from ofenet_exp.nets.targets import follow


class Lesson(NamedTuple):
    """How critics learn from a target. Any `followers` then move a share `tau` of the way to them."""

    head: Head
    optimizer: Optimizer
    lr_share: Tensor | float = 1.0
    projection: Projection = "none"
    followers: nn.Module | None = None
    tau: float = 0.0

    def take(self, critics: nn.Module, loss: Tensor) -> None:
        self.optimizer.minimize(loss, lr_share=self.lr_share)
        project_weights(critics, self.projection)
        if self.followers is not None:
            follow(self.followers, critics, self.tau)


class Ensemble(nn.Module):
    """`ensemble(x, members)` gives [members, batch], with a last axis if a critic has several outputs."""

    row_wise = False  # whether it is known that no row's outputs depend on the others

    def fit(self, x: Tensor, target: Tensor, lesson: Lesson) -> Tensor:
        """One step on the sum of the critics' losses. Returns their mean."""
        with in_mode(self, training=True):
            losses = lesson.head.loss(self(x), target).mean(1)
        lesson.take(self, losses.sum())
        return losses.detach().mean()


class Members(Ensemble, nn.ModuleList):
    """Any modules, each of which is one critic."""

    graphed = False  # a graph cannot read which members are chosen, so it asks them all

    def forward(self, x: Tensor, members: Tensor | slice | None = None) -> Tensor:
        if not isinstance(members, Tensor):
            return torch.stack([critic(x) for critic in list(self)[members or slice(None)]]).squeeze(2)
        return self.forward(x)[members] if self.graphed or not members.is_cpu else self.some(x, members)

    def some(self, x: Tensor, members: Tensor) -> Tensor:
        return torch.stack([self[index](x) for index in members.tolist()]).squeeze(2)


class CriticEnsemble(Ensemble):
    """MLPs with stacked weights. A hidden layer is linear, DroQ's dropout and LayerNorm if any, and ReLU."""

    stacks_members = True
    halved = False  # whether the hidden products' operands are bfloat16

    def __init__(
        self,
        members: int,
        inputs: int,
        hidden: Sequence[int],
        dropout: float = 0.0,
        layer_norm: bool = False,
        outputs: int = 1,
    ) -> None:
        super().__init__()
        self.dropout = dropout
        shapes = [(fan_out, fan_in) for fan_in, fan_out in pairwise([inputs, *hidden, outputs])]
        self.weights = nn.ParameterList(
            torch.stack([nn.init.xavier_uniform_(torch.empty(shape)) for _ in range(members)])
            for shape in shapes
        )
        self.biases = nn.ParameterList(torch.zeros(members, fan_out) for fan_out, _ in shapes)
        normalised = hidden if layer_norm else ()
        self.gains = nn.ParameterList(torch.ones(members, width) for width in normalised)
        self.shifts = nn.ParameterList(torch.zeros(members, width) for width in normalised)

    def forward(self, x: Tensor, members: Tensor | slice | None = None) -> Tensor:
        """Dropout is always on, for targets and the actor too."""
        weights, biases, gains, shifts = self.chosen(members)
        for layer, (weight, bias) in enumerate(zip(weights[:-1], biases[:-1], strict=True)):
            x = halved_product(x, weight) + bias[:, None] if self.halved else self.linear(x, weight, bias)
            if self.dropout:
                x = F.dropout(x, self.dropout)
            if gains:
                x = torch.addcmul(
                    shifts[layer][:, None], F.layer_norm(x, x.shape[-1:]), gains[layer][:, None]
                )
            x = x.relu()
        return self.linear(x, weights[-1], biases[-1]).squeeze(-1)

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
