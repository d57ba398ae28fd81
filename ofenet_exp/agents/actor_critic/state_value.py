"""The first SAC's value network (Haarnoja et al. 2018), which gives the critics their target."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ofenet_exp.interfaces import Setup
from ofenet_exp.nets.ensemble import CriticEnsemble, Lesson
from ofenet_exp.nets.targets import frozen_copy


class StateValue(nn.Module):
    """It reads `z`, so no target passes through the extractor's action branch."""

    def __init__(self, setup: Setup, inputs: int, hidden: Sequence[int], beta1: float | None) -> None:
        super().__init__()
        self.network = CriticEnsemble(1, inputs, hidden)
        self.target = frozen_copy(self.network)
        self.optimizer = setup.optimizer(self.network.parameters(), beta1=beta1)

    @torch.no_grad()
    def forward(self, z: Tensor) -> Tensor:
        return self.target(z)[0]

    def fit(self, z: Tensor, value: Tensor, of_critics: Lesson) -> Tensor:
        """By the critics' loss, share of the rate and τ."""
        lesson = of_critics._replace(optimizer=self.optimizer, projection="none", followers=self.target)
        return self.network.fit(z, value, lesson)
