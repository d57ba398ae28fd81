"""Rewards in units of the discounted return, as SimbaV2 and XQC have them."""

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.interfaces import Transition
from ofenet_exp.nets.normalizer import Normalizer


class ReturnScale(Normalizer):
    """The spread of the running returns so far. With a `bound`, at least what keeps them all within it."""

    running: Tensor
    largest: Tensor

    def __init__(self, num_envs: int, gamma: float, bound: float | None) -> None:
        super().__init__(1)
        self._gamma, self._bound = gamma, bound
        self.register_buffer("running", torch.zeros(num_envs, dtype=torch.float64))
        self.register_buffer("largest", torch.zeros((), dtype=torch.float64))

    def observe(self, transition: Transition) -> None:
        parts = transition.reward, transition.terminated | transition.truncated
        reward, ended = (torch.as_tensor(part, device=self.running.device) for part in parts)
        self.running.mul_(self._gamma).masked_fill_(ended, 0).add_(reward)
        self.largest.clamp_(min=self.running.abs().max())
        self.update(self.running[:, None])

    def allow_for(self, rewards: np.ndarray, last: np.ndarray) -> None:
        """As if it had observed these whole episodes."""
        total, steps = 0.0, zip(rewards.tolist(), last.tolist(), strict=True)
        sums = [total := reward + (0 if ended else self._gamma * total) for reward, ended in steps]
        returns = self.running.new_tensor(sums)
        self.largest.clamp_(min=returns.abs().max())
        self.update(returns[:, None])

    def forward(self, reward: Tensor) -> Tensor:
        unit = self.variance.sqrt() + 1e-8
        return reward / (unit.maximum(self.largest / self._bound) if self._bound else unit).float()
