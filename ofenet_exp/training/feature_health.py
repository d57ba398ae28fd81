"""How many directions and units of the features `z` are in use, over the states of an evaluation."""

import random
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.training.saved_policy import SavedPolicy

_DELTA, _TAU = 0.01, 0.025
_ENCODED_AT_ONCE = 128


def effective_rank(z: Tensor) -> int:
    """Kumar et al. 2021: the fewest singular values of [states, units] that make 1 - δ of their sum."""
    # From the smaller Gram matrix, which is several times as fast as an SVD, and in float64 exact enough.
    z = z.double() if z.shape[0] <= z.shape[1] else z.double().T
    sums = torch.linalg.eigvalsh(z @ z.T).clamp(min=0).sqrt().flip(0).cumsum(0)
    return int((sums < (1 - _DELTA) * sums[-1]).sum()) + 1 if sums[-1] else 0


def dormant_share(z: Tensor) -> float:
    """Sokar et al. 2023: of the units whose mean magnitude is at most τ times the average unit's."""
    activity = z.double().abs().mean(0)
    return float((activity <= _TAU * activity.mean()).double().mean())


def states_to_keep(units: int, eval_every: int) -> int:
    """The cost grows with their square, and has to stay under 1% of the cheapest run."""
    return 128 if units >= 1_000 and eval_every < 50_000 else 512


class FeatureProbe:
    """Acts as its policy does, and keeps a uniform sample of the states that it meets."""

    def __init__(self, policy: SavedPolicy, eval_every: int) -> None:
        self._policy, self._met, self._random = policy, 0, random.Random(0)
        self._most = states_to_keep(getattr(policy.network.extractor, "state_size", 0), eval_every)
        self._states: dict[int, np.ndarray] = {}

    def act(self, obs: np.ndarray) -> np.ndarray:
        for row in range(len(obs)):
            place = self._met if self._met < self._most else self._random.randrange(self._met + 1)
            if place < self._most:
                self._states[place] = obs[row : row + 1]
            self._met += 1
        return self._policy.act(obs)

    def measure(self, warn: Callable[[str], None]) -> dict[str, float]:
        """An extractor may draw random numbers, so the caller lends it the generators."""
        try:
            states = torch.from_numpy(np.concatenate(list(self._states.values())))
            z = torch.cat([self._policy.encode(part).flatten(1) for part in states.split(_ENCODED_AT_ONCE)])
            if not z.isfinite().all():
                raise ValueError("some features are not finite")
            return {
                "features/effective_rank": effective_rank(z),
                "features/dormant_share": dormant_share(z),
                "features/states": len(z),
            }
        except Exception as error:  # a user's policy may use its extractor in another way, and trains on
            warn(f"features/* is not logged where the extractor's encode fails: {error!r}.")
            return {}
