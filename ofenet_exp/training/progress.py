"""A run's pace, and the time that it has left."""

from collections.abc import Mapping
from typing import Any

from ofenet_exp.training.trainer import Trainer

_PIECES = 100  # that the running mean spans, at least
_CYCLES = 5


class Pace:
    """Seconds that one `advance` takes, for each phase that has been seen."""

    def __init__(self, pieces_per_cycle: float) -> None:
        self._memory = 1 - 1 / max(_PIECES, _CYCLES * pieces_per_cycle)
        self._sums: dict[str, tuple[float, float]] = {}

    def record(self, phase: str, seconds: float) -> None:
        total, weight = self._sums.get(phase, (0.0, 0.0))
        self._sums[phase] = (self._memory * total + seconds, self._memory * weight + 1)

    def seconds(self, phase: str) -> float | None:
        total, weight = self._sums.get(phase, (0.0, 0.0))
        return total / weight if total else None

    def seconds_left(self, trainer: Trainer, train: Mapping[str, Any]) -> float | None:
        """None until training has been timed, since that is nearly all of the time."""
        left = work_left(trainer, train)
        if left["training"] and self.seconds("training") is None:
            return None
        return sum(count * (self.seconds(phase) or 0.0) for phase, count in left.items())


def work_left(trainer: Trainer, train: Mapping[str, Any]) -> dict[str, float]:
    """How many more times each phase will advance."""
    counters, steps = trainer.counters, train["steps"]
    pretraining = trainer.agent.extractor.pretrain_steps if steps >= train["random_steps"] else 0
    return {
        "warm-up": max(0, min(steps, train["random_steps"]) - counters.step) / trainer.num_envs,
        "pretraining": max(0, pretraining - counters.pretrain_updates),
        "training": max(0, steps - max(counters.step, train["random_steps"])) / trainer.num_envs,
        "evaluating": max(0, -((counters.evaluated_at - steps) // train["eval_every"])),
    }
