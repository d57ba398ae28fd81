"""The range of returns that C51's atoms span, where the settings leave it to the rewards."""

import numpy as np
import torch
from torch import Tensor, nn

from ofenet_exp.interfaces import Transition

_HEADROOM = 1.25


class ReturnRange(nn.Module):
    """From zero to a power of two beyond the discounted sums so far, so that it seldom moves.

    A sum may begin at any step, and runs on through a time limit, as a value does. A bound that is
    None is the one to be found.
    """

    running: Tensor  # for each environment, the sizes of its lowest and its highest sum that ends now
    extremes: Tensor  # the sizes of the lowest and the highest sum

    def __init__(self, num_envs: int, gamma: float, low: float | None, high: float | None) -> None:
        super().__init__()
        self._gamma, self._given = gamma, (low, high)
        self.register_buffer("running", torch.zeros(2, num_envs))
        self.register_buffer("extremes", torch.zeros(2))

    def observe(self, transition: Transition, reward_scale: float) -> None:
        parts = transition.reward, transition.terminated
        reward, terminated = (torch.as_tensor(part, device=self.running.device) for part in parts)
        self.running.mul_(self._gamma).add_(torch.stack([-reward, reward]), alpha=reward_scale).clamp_(min=0)
        self.extremes.clamp_(min=self.running.amax(1))
        self.running.masked_fill_(terminated, 0)

    def allow_for(self, rewards: np.ndarray, terminated: np.ndarray) -> None:
        """As if it had observed these episodes. The rewards are scaled already."""
        for extreme, sign in zip(self.extremes, (-1, 1), strict=True):
            total = highest = 0.0
            for reward, ends in zip((sign * rewards).tolist(), terminated.tolist(), strict=True):
                total = max(0.0, self._gamma * total + reward)
                highest, total = max(highest, total), 0.0 if ends else total
            extreme.clamp_(min=highest)

    def atoms(self, count: int) -> Tensor:
        below, above = (_HEADROOM * self.extremes).log2().ceil().exp2()
        low, high = (
            found if given is None else torch.full_like(found, given)
            for found, given in zip((-below, above), self._given, strict=True)
        )
        span = (high - low).where(high > low, 1)
        return low + span * torch.linspace(0, 1, count, device=span.device)
