"""Every arm's final scores on every environment."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ofenet_exp.errors import UsageError
from ofenet_exp.report.inputs.trials import Trial
from ofenet_exp.report.statistics.common_step import common_step
from ofenet_exp.report.statistics.estimates import Estimate, mean_interval, welch_difference


@dataclass(frozen=True)
class Cell:
    """One arm on one environment."""

    counted: list[Trial]  # evaluated at the common step
    left_out: list[Trial]
    scores: np.ndarray  # sorted, so that no result depends on the order of the input

    @property
    def trials(self) -> list[Trial]:
        return sorted([*self.counted, *self.left_out], key=lambda trial: trial.seed_order)

    @cached_property
    def mean(self) -> Estimate | None:
        return mean_interval(self.scores) if self.counted else None

    def minus(self, other: "Cell") -> Estimate | None:
        return welch_difference(self.scores, other.scores) if self.counted and other.counted else None


@dataclass(frozen=True)
class Comparison:
    methods: list[str]
    steps: dict[str, int | None]  # by environment
    cells: dict[tuple[str, str], Cell]  # by method and environment; every pair has one
    step_was_given: bool

    @property
    def envs(self) -> list[str]:
        return list(self.steps)

    @property
    def trials(self) -> list[Trial]:
        return [trial for cell in self.cells.values() for trial in cell.trials]

    def scored_envs(self, method: str) -> frozenset[str]:
        return frozenset(env for env in self.steps if self.cells[method, env].counted)

    def column(self, env: str) -> dict[str, Cell]:
        return {method: self.cells[method, env] for method in self.methods}


def compare(trials: Sequence[Trial], methods: list[str], step: int | None) -> Comparison:
    if step is not None and not any(step in trial.returns for trial in trials):
        evaluated = {each for trial in trials for each in trial.returns}
        nearest = sorted(sorted(evaluated, key=lambda each: abs(each - step))[:2])
        remedy = f"Try --step {' or '.join(map(str, nearest))}." if nearest else "Leave --step out."
        raise UsageError(f"No run was evaluated at step {step:,}. {remedy}")
    by_env, by_cell = defaultdict(list), defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.seed_order):
        by_env[trial.env].append(trial)
        by_cell[trial.method, trial.env].append(trial)
    steps = {env: common_step(by_env[env]) if step is None else step for env in sorted(by_env)}
    cells = {(method, env): _cell(by_cell[method, env], steps[env]) for method in methods for env in steps}
    return Comparison(methods, steps, cells, step is not None)


def _cell(trials: list[Trial], step: int | None) -> Cell:
    scores = {trial: trial.returns[step] for trial in trials if step is not None and step in trial.returns}
    left_out = [trial for trial in trials if trial not in scores]
    return Cell(list(scores), left_out, np.sort(list(scores.values())))
