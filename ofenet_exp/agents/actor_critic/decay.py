"""A rate that falls as an optimiser's steps go by."""

import math
from typing import Literal

import torch
from torch import Tensor, nn


class Decay(nn.Module):
    updates: Tensor  # of the critics

    def __init__(self, horizon: int, shape: Literal["linear", "cosine"], last_share: float) -> None:
        super().__init__()
        self._horizon, self._shape, self._last_share = horizon, shape, last_share
        self.register_buffer("updates", torch.tensor(0))

    def share(self, delay: int = 1) -> Tensor:
        """Of the first rate, for an optimiser that steps once in `delay` updates."""
        progress = (self.updates / (delay * self._horizon)).clamp(max=1)
        fallen = progress if self._shape == "linear" else (1 - (math.pi * progress).cos()) / 2
        return 1 - (1 - self._last_share) * fallen

    def tick(self) -> Tensor:
        """The share for the update that it counts."""
        share = self.share()
        self.updates += 1
        return share
