"""Every arm's final scores on every environment."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.report.inputs.metric import Metric
from ofenet_exp.report.inputs.references import Reference
from ofenet_exp.report.inputs.trials import NEAR, Trial
from ofenet_exp.report.statistics.common_step import common_step
from ofenet_exp.report.statistics.estimates import Estimate, mean_interval, welch_difference
from ofenet_exp.report.statistics.score import Score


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
    metric: Metric
    references: Sequence[Reference]
    score: Score

    @property
    def envs(self) -> list[str]:
        return list(self.steps)

    @property
    def trials(self) -> list[Trial]:
        return [trial for cell in self.cells.values() for trial in cell.trials]

    def score_of(self, trial: Trial) -> float | None:
        return _score_at(trial, self.steps[trial.env], self.score)

    def scored_envs(self, method: str) -> frozenset[str]:
        return frozenset(env for env in self.steps if self.cells[method, env].counted)

    def column(self, env: str) -> dict[str, Cell]:
        return {method: self.cells[method, env] for method in self.methods}

    def is_training(self, method: str, env: str) -> bool:
        """Whether training returns stand in for its evaluations."""
        return any(trial.logged_as != self.metric.name for trial in self.cells[method, env].trials)

    def published(self, env: str) -> dict[str, Reference]:
        """By label, each method's published result that is nearest to the compared step."""
        step, nearest = self.steps[env] or 0, dict[str, Reference]()
        for each in (each for each in self.references if each.env == env):
            options = each, nearest.get(each.label, each)
            nearest[each.label] = min(options, key=lambda option: (abs(option.step - step), option.step))
        return nearest

    def is_at_step(self, env: str, step: int) -> bool:
        compared = self.steps[env]
        return compared is not None and abs(step - compared) <= NEAR * compared


def compare(
    trials: Sequence[Trial],
    methods: list[str],
    step: int | None,
    metric: Metric,
    references: Sequence[Reference],
    score: Score,
) -> Comparison:
    if step is not None and all(trial.step_for(step) is None for trial in trials):
        evaluated = {each for trial in trials for each in trial.returns}
        nearest = sorted(sorted(evaluated, key=lambda each: abs(each - step))[:2])
        remedy = f"Try --step {' or '.join(map(str, nearest))}." if nearest else "Leave --step out."
        raise UsageError(f"No run was evaluated at step {step:,}. {remedy}")
    by_env, by_cell = defaultdict(list), defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.seed_order):
        by_env[trial.env].append(trial)
        by_cell[trial.method, trial.env].append(trial)
    steps = {env: common_step(by_env[env]) if step is None else step for env in sorted(by_env)}
    cells = {
        (method, env): _cell(by_cell[method, env], steps[env], score) for method in methods for env in steps
    }
    comparison = Comparison(methods, steps, cells, step is not None, metric, references, score)
    _refuse_short_means(comparison)
    return comparison


def _refuse_short_means(comparison: Comparison) -> None:
    if (wanted := comparison.score.evaluations) == 1:
        return
    counted = [trial for cell in comparison.cells.values() for trial in cell.counted]
    counts = {trial: len(trial.steps_until(comparison.steps[trial.env])) for trial in counted}
    if counts and counts[fewest := min(counts, key=counts.__getitem__)] < wanted:
        raise UsageError(
            f"--score mean:{wanted}: seed {fewest.seed} of {fewest.method} on {fewest.env} has too few "
            f"evaluations up to step {comparison.steps[fewest.env]:,}. Give mean:{counts[fewest]} at most."
        )


def _score_at(trial: Trial, step: int | None, score: Score) -> float | None:
    return None if (own := trial.step_for(step)) is None else score.of(trial.returns, own)


def _cell(trials: list[Trial], step: int | None, score: Score) -> Cell:
    scores = {trial: value for trial in trials if (value := _score_at(trial, step, score)) is not None}
    left_out = [trial for trial in trials if trial not in scores]
    return Cell(list(scores), left_out, np.sort(list(scores.values())))
