"""SAC beside RLtools, which is C++, on the same Gymnasium tasks."""

import contextlib
import time
from typing import Any

from benchmarks.contestants import Built, repeating
from benchmarks.side_by_side import compare, with_words

# Our choice of env, its id, the width of both hidden layers, and the batch
SIZES = {
    "Pendulum, 64-64": ("pendulum", "Pendulum-v1", 64, 100),
    "HalfCheetah, 256-256": ("halfcheetah", "HalfCheetah-v5", 256, 256),
}
_WARM_UP = 600


def rltools(cleanup: contextlib.ExitStack, env_id: str, width: int, batch: int) -> Built:
    """Its process may not import torch, whose MKL is another."""
    import gymnasium as gym
    import numpy as np
    from rltools import SAC

    def make() -> Any:
        env = gym.wrappers.DtypeObservation(gym.make(env_id), np.float32)
        (env := gym.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))).reset(seed=0)
        return env

    networks = ("ACTOR", "CRITIC")
    sizes = {f"{n}_HIDDEN_DIM": width for n in networks} | {f"{n}_BATCH_SIZE": batch for n in networks}
    schedule = {"STEP_LIMIT": 1_000_000, "N_WARMUP_STEPS": _WARM_UP, "enable_evaluation": False}
    state = SAC(make, interface_name=f"width_{width}", **sizes, **schedule).State(0)
    for _ in range(_WARM_UP + 10):
        state.step()
    return repeating(state.step, clock=time.process_time), {}


def main(rounds: int) -> None:
    pairs = {
        name: (
            (rltools, *theirs),
            with_words(f"env={env} agent=sac extractor=dummy agent.batch_size={theirs[-1]}"),
        )
        for name, (env, *theirs) in SIZES.items()
    }
    compare(pairs, ("RLtools", "ours"), rounds)
