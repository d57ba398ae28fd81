"""What a report compares: the evaluations' return, or another logged metric."""

import bisect
import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.report.inputs.trials import RETURN, TRAINING_RETURN, Trial

Better = Literal["higher", "lower"]
_HIGHER = (RETURN, TRAINING_RETURN, "eval/success")
_LOSS = re.compile(r"(.*[/_])?loss(es)?([/_].*)?")


def is_loss(name: str) -> bool:
    return bool(_LOSS.fullmatch(name))


@dataclass(frozen=True)
class Metric:
    name: str = RETURN
    better: Better | None = "higher"  # None where nobody has said

    @classmethod
    def named(cls, name: str, better: Better | None) -> "Metric":
        if better not in ("higher", "lower", None):
            raise UsageError(f"--better {better}: give higher or lower.")
        is_cost = is_loss(name) or name == "time/elapsed"
        return cls(name, better or ("higher" if name in _HIGHER else "lower" if is_cost else None))

    @property
    def noun(self) -> str:
        return "return" if self.name == RETURN else self.name

    @property
    def title(self) -> str:
        return "Return" if self.name == RETURN else self.name

    @property
    def sign(self) -> int:
        return -1 if self.better == "lower" else 1

    @property
    def best(self) -> str:
        return "lowest" if self.better == "lower" else "highest"

    def rules(self, of_runs: bool) -> list[str]:
        """What the report decided about it."""
        if self == Metric():
            return []
        direction = (
            f"For {self.name}, {self.better} is taken to be better."
            if self.better
            else f"Nothing says whether a higher {self.name} is better, so the highest is named and none is "
            "bold. Say so with --better higher or --better lower."
        )
        if self.name == TRAINING_RETURN:
            timing = "is the mean of the episodes that ended since the evaluation before"
        else:
            timing = "is the last value logged since the evaluation before"
        return [
            direction,
            *[f"A run's {self.name} at an evaluation {timing}."] * (of_runs and self.name != RETURN),
        ]


def by_step(name: str, points: Sequence[tuple[float, float]], evaluations: Sequence[int]) -> dict[int, float]:
    """Each run logs episodes and losses at its own steps, so they are carried to the next evaluation."""
    stretches = defaultdict(list)
    for step, value in points:
        if (place := bisect.bisect_left(evaluations, step)) < len(evaluations):
            stretches[evaluations[place]].append(value)
    if name == TRAINING_RETURN:
        return {step: statistics.fmean(values) for step, values in stretches.items()}
    own = {int(step): value for step, value in points}
    return own | {step: values[-1] for step, values in stretches.items()}


def keep_metric(trials: Sequence[Trial], name: str) -> tuple[list[Trial], list[str]]:
    """Training returns stand in where an arm has no evaluations. Nothing else is ever mixed."""
    evaluated = {(trial.method, trial.env) for trial in trials if trial.logged_as == name}

    def fits(trial: Trial) -> bool:
        stands_in = (name, trial.logged_as) == (RETURN, TRAINING_RETURN)
        return trial.logged_as == name or (stands_in and (trial.method, trial.env) not in evaluated)

    kept = [trial for trial in trials if fits(trial)]
    if name != RETURN:
        methods, envs = (
            {getattr(trial, part) for trial in kept if trial.returns} for part in ("method", "env")
        )
        kept = [trial for trial in kept if trial.method in methods and trial.env in envs]
    notes = []
    for part in ("method", "env"):
        present = {getattr(trial, part) for trial in kept}
        if gone := [each for each in dict.fromkeys(getattr(t, part) for t in trials) if each not in present]:
            notes.append(f"Left out, with no {name}: {'; '.join(gone)}.")
    shown = {trial.method for trial in kept}
    notes += dict.fromkeys(
        f"{trial.source} has {trial.logged_as} for {trial.method}, which a report on {name} leaves out."
        for trial in trials
        if not fits(trial) and trial.method in shown
    )
    return kept, notes
