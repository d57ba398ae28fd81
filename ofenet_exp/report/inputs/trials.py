"""A trial is one seed of one arm on one environment, whether it came from a run folder or a CSV."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ofenet_exp.errors import UsageError
from ofenet_exp.text import printable

BROKEN = ("failed", "diverged")
UNFINISHED = ("queued", "running", "interrupted")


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
    # Only run folders have the rest.
    target: int | None = None
    series: Mapping[str, Series] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)
    typed: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    commit: str | None = None
    code: Mapping[str, str] = field(default_factory=dict)  # the digests of the user's files

    @property
    def last_step(self) -> int:
        """The step of the last evaluation; -1 before the first."""
        return max(self.returns, default=-1)

    @property
    def seed_order(self) -> tuple[int, str]:
        return len(self.seed), self.seed

    def place(self, step: int) -> str:
        return f"{self.source}, line {self.lines[step]}" if step in self.lines else self.source


def clean_label(text: str) -> str:
    """One line with single spaces, so that a label is the same in every file that holds it."""
    return " ".join(printable(unicodedata.normalize("NFC", text)).split())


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
        for step, value in other.returns.items():
            holder = holders.setdefault(step, other)
            if holder.returns[step] != value:
                raise UsageError(
                    f"Seed {other.seed} of {other.method} on {other.env} has two returns at step {step:,}: "
                    f"{holder.returns[step]!r} in {holder.place(step)}, and {value!r} in "
                    f"{other.place(step)}. Give only one of the two."
                )
    return replace(fullest, returns={step: holder.returns[step] for step, holder in holders.items()})
