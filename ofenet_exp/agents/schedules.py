"""Values that change with the number of steps."""

from typing import Any

import torch
from torch import Tensor

# A rate that fell to zero would make it useless to extend a run.
_LAST_RATE_SHARE = 0.02


def ramp(start: float, end: float, step: Any, horizon: int) -> Any:
    """A tensor, if the step is counted on the device."""
    progress = step / horizon
    return start + (end - start) * (progress.clamp(max=1) if isinstance(step, Tensor) else min(1.0, progress))


def rate_share(step: Tensor | int, decay_steps: int | None) -> Any:
    return ramp(1.0, _LAST_RATE_SHARE, step, decay_steps) if decay_steps else 1.0


def as_argument(share: Any, device: torch.device) -> Any:
    """For a method that a CPU replays, which would freeze a number. None stands for the whole rate."""
    if isinstance(share, Tensor) or (share != 1 and device.type != "cpu"):
        return share
    return None if share == 1 else torch.tensor(share)
