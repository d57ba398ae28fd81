"""A trial is one seed of one arm on one environment, whether it came from a run folder or a CSV."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import JOINERS, printable
from ofenet_exp.report.inputs.benchmarks import Benchmark
from ofenet_exp.runs.code_versions import Code

BROKEN = ("failed", "diverged")
UNFINISHED = ("queued", "running", "interrupted")
RETURN, TRAINING_RETURN = "eval/return", "train/return"
NEAR = 0.01  # the share of a step by which an evaluation may miss it
# What pasted text carries unseen: hints for line breaks, marks of direction, and joiners that join nothing.
_UNSEEN = re.compile(f"[\u00ad\u200b\u200e\u200f\u2060]|(?<![^ -~])[{JOINERS}]+(?![^ -~])")


class Series(NamedTuple):
    x: np.ndarray  # ascending
    y: np.ndarray

    @classmethod
    def of(cls, points: Mapping[int, float] | Mapping[float, float]) -> "Series":
        x, y = np.fromiter(points, float), np.fromiter(points.values(), float)
        order = x.argsort()
        return cls(x[order], y[order])


@dataclass(frozen=True, eq=False)
class Trial:
    method: str
    env: str
    seed: str
    source: str  # its folder or file
    returns: Mapping[int, float]  # by step
    state: str = "finished"
    reason: str | None = None
    lines: Mapping[int, int] = field(default_factory=dict)  # by step, where the source is a CSV
    logged_as: str = RETURN  # the metric that `returns` holds
    benchmark: Benchmark | None = None  # what its task is, under whatever name
    # Only run folders have the rest.
    folder: Path | None = None
    target: int | None = None
    series: Mapping[str, Series] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)
    typed: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    commit: str | None = None
    machine: str | None = None  # what its wall time depends on
    code: Code | None = None  # the user's

    @property
    def last_step(self) -> int:
        """The step of the last evaluation; -1 before the first."""
        return max(self.returns, default=-1)

    @cached_property
    def curve(self) -> Series:
        return Series.of(self.returns)

    @property
    def steps(self) -> np.ndarray:
        return self.curve.x

    def steps_until(self, step: int | None) -> np.ndarray:
        """Those of its evaluations, up to the one that stands for this step."""
        return self.steps[self.steps <= (self.step_for(step) or 0)]

    def gaps_to(self, steps: np.ndarray) -> np.ndarray:
        """How far each step is from the evaluation that can stand for it; infinite if none can."""
        padded, after = np.r_[-np.inf, self.steps, np.inf], self.steps.searchsorted(steps) + 1
        gaps = np.minimum(steps - padded[after - 1], padded[after] - steps)
        near = gaps <= NEAR * steps
        # A run that stopped one evaluation early is short, however dense its grid. Episodes have no grid.
        if len(self.steps) > 1 and (self.logged_as, self.state) != (TRAINING_RETURN, "finished"):
            near &= 2 * gaps < np.median(np.diff(self.steps))
        return np.where(near, gaps, np.inf)

    def step_for(self, step: int | None) -> int | None:
        """That of the evaluation that stands for this step."""
        if step is None or step in self.returns:
            return step
        if not np.isfinite(gap := self.gaps_to(np.array([float(step)]))[0]):
            return None
        return next((each for each in (step - int(gap), step + int(gap)) if each in self.returns), None)

    @property
    def seed_order(self) -> tuple[int, str]:
        return len(self.seed), self.seed

    def place(self, step: int) -> str:
        return f"{self.source}, line {self.lines[step]}" if step in self.lines else self.source


def clean_label(text: str) -> str:
    """One line with single spaces, so that a label is the same in every file that holds it."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _UNSEEN.sub("", text))
    return " ".join(printable(text).split())


def merge_repeats(trials: Iterable[Trial]) -> tuple[list[Trial], list[str]]:
    """Count a run once however often it was given; returns the trials, and notes on the repeats."""
    copies = defaultdict(list)
    for trial in trials:
        copies[trial.method, trial.env, trial.seed].append(trial)
    merged = [_merge(group) for group in copies.values()]
    repeats = [sorted(trial.source for trial in group) for group in copies.values() if len(group) > 1]
    if not repeats:
        return merged, []
    return merged, [
        f"Runs that were given more than once count once: {len(repeats)} in all, such as the one in "
        f"{' and '.join(min(repeats))}."
    ]


def _merge(copies: list[Trial]) -> Trial:
    fullest, *others = sorted(copies, key=lambda trial: (-trial.last_step, bool(trial.lines), trial.source))
    if not others:
        return fullest
    holders = dict.fromkeys(fullest.returns, fullest)
    for other in others:
        apart = fullest.returns and fullest.returns.keys().isdisjoint(other.returns)
        if apart and other.last_step > min(fullest.returns):  # on unlike grids, two runs never clash
            raise UsageError(
                f"Seed {other.seed} of {other.method} on {other.env} is in {fullest.source} and in "
                f"{other.source}, at other steps, so these are two runs. Give one another method or seed."
            )
        for step, value in other.returns.items():
            holder = holders.setdefault(step, other)
            if holder.returns[step] != value:
                raise UsageError(
                    f"Seed {other.seed} of {other.method} on {other.env} has two returns at step {step:,}: "
                    f"{holder.returns[step]!r} in {holder.place(step)}, and {value!r} in "
                    f"{other.place(step)}. Give only one of the two."
                )
    return replace(fullest, returns={step: holder.returns[step] for step, holder in holders.items()})
