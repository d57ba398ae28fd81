"""How far a soft critic lies from the return that its policy really gets (Chen et al. 2021, section 3)."""

import math
from collections.abc import Sequence

import numpy as np

from ofenet_exp.interfaces import Transition

# A time limit cuts off the return of an episode's late steps, so only its early ones count.
_EARLY_SHARE = 0.35
_SMALLEST_SCALE = 10.0


def normalised_q_bias(
    episodes: Sequence[Sequence[Transition]],
    values: Sequence[float],
    entropy_bonuses: Sequence[float],
    gamma: float,
    reward_scale: float,
) -> dict[str, float]:
    """`values` and `entropy_bonuses` (−α log π) have an entry for each step of the episodes, in order."""
    errors, truths, start = [], [], 0
    for episode in episodes:
        kept = len(episode) if episode[-1].terminated[0] else math.ceil(_EARLY_SHARE * len(episode))
        future = 0.0
        for t in reversed(range(len(episode))):
            truth = reward_scale * float(episode[t].reward[0]) + gamma * future
            future = truth + entropy_bonuses[start + t]  # a step's own bonus is not part of its Q
            if t < kept:
                truths.append(truth)
                errors.append(values[start + t] - truth)
        start += len(episode)
    scale = max(abs(float(np.mean(truths))), _SMALLEST_SCALE)
    return {"q_bias/mean": float(np.mean(errors)) / scale, "q_bias/std": float(np.std(errors)) / scale}
