"""The IQM of normalised scores against steps, and the steps that each arm needs to match the baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ofenet_exp.report.inputs.trials import Series, Trial
from ofenet_exp.report.statistics.aggregate import Aggregate
from ofenet_exp.report.statistics.alignment import align, smoothed, window_for
from ofenet_exp.report.statistics.comparison import Comparison
from ofenet_exp.report.statistics.estimates import TAILS, Estimate, centres, resampled_iqms

_ROUNDING = 1e-9  # of a normalised score

Runs = list[list[Series]]  # by task, and then by seed


class Curve(NamedTuple):
    steps: np.ndarray
    iqm: np.ndarray
    band: np.ndarray | None  # its low and its high end, as two rows


class _Resampled(NamedTuple):
    steps: np.ndarray
    iqm: np.ndarray
    draws: np.ndarray | None  # by step, and then by resample

    def curve(self) -> Curve:
        return Curve(
            self.steps, self.iqm, None if self.draws is None else np.quantile(self.draws, TAILS, axis=1)
        )


@dataclass(frozen=True)
class AggregateCurves:
    end: int  # the earliest of the tasks' compared steps
    drawn: dict[str, Curve]  # by method
    windows: set[int]  # the numbers of evaluations over which the drawn runs were smoothed
    listed: dict[str, Curve]  # for the CSV, which has no caption, and so is smoothed only when asked
    target: float | None  # the baseline's IQM at the end
    reached: dict[str, Estimate]  # in steps, and infinite for never; empty without a target


def aggregate_curves(
    comparison: Comparison, aggregate: Aggregate, baseline: str, smooth: int | None
) -> AggregateCurves | None:
    """None for one task, or where the tasks were evaluated over no common stretch."""
    if len(aggregate.envs) < 2:
        return None
    end = min(comparison.steps[env] or 0 for env in aggregate.envs)
    runs = {method: _normalised_runs(comparison, aggregate, method) for method in aggregate.methods}
    runs = {method: tasks for method, tasks in runs.items() if all(r.x[0] <= end for t in tasks for r in t)}
    if not runs:
        return None
    target = _final_iqm(runs[baseline], end, comparison, aggregate) if baseline in runs else None
    drawn, listed, reached, windows = {}, {}, {}, set()
    for method, tasks in runs.items():
        raw = _resample(tasks, aggregate.is_exact)
        if target:
            reached[method] = _steps_to_reach(raw, target, is_baseline=method == baseline)
        # One stretch of steps for all tasks, however much longer some go on.
        tasks = [[_until(run, end) for run in task] for task in tasks]
        own = {window_for(len(run.x), smooth) for task in tasks for run in task}
        drawn[method] = listed[method] = raw.curve()
        if own != {1}:
            tasks = [[smoothed(run, window_for(len(run.x), smooth)) for run in task] for task in tasks]
            drawn[method] = _resample(tasks, aggregate.is_exact).curve()
        windows |= own
    return AggregateCurves(
        end, drawn, windows, drawn if smooth else listed, float(target.iqm[0]) if target else None, reached
    )


def _normalised_runs(comparison: Comparison, aggregate: Aggregate, method: str) -> Runs:
    def series(trial: Trial, low: float, high: float) -> Series:
        """It ends with the evaluation that stands for the compared step, as if made at that step."""
        step = comparison.steps[trial.env] or 0
        x, y = _until(trial.curve, trial.step_for(step) or 0)
        return Series(np.append(x[:-1], step), (y - low) / (high - low))

    return [
        [series(trial, *scale) for trial in comparison.cells[method, env].counted]
        for env, scale in aggregate.scales.items()
    ]


def _until(run: Series, end: int) -> Series:
    before = run.x < end
    return Series(np.append(run.x[before], end), np.append(run.y[before], np.interp(end, *run)))


def _resample(tasks: Runs, exact: bool) -> _Resampled:
    steps, values = align([run for task in tasks for run in task])
    by_task = np.split(values.T, np.cumsum([len(task) for task in tasks])[:-1], axis=1)
    return _Resampled(steps, centres(by_task, exact)["iqm"], resampled_iqms(by_task, exact))


def _final_iqm(tasks: Runs, end: int, comparison: Comparison, aggregate: Aggregate) -> _Resampled:
    """An area is no level that a curve could reach, so there the last evaluation is the final score."""

    def final(run: Series) -> Series:
        last = _until(run, end).y[-comparison.score.evaluations :]
        return Series(np.array([end]), np.array([last.mean()]))

    return _resample([list(map(final, task)) for task in tasks], aggregate.is_exact)


def first_steps(steps: Sequence[float] | np.ndarray, curves: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each column of `curves`, the first step at which it is at its target or above; or infinity."""
    there = curves >= targets - _ROUNDING
    return np.where(there.any(axis=0), np.asarray(steps)[there.argmax(axis=0)], math.inf)


def _steps_to_reach(arm: _Resampled, target: _Resampled, is_baseline: bool) -> Estimate:
    value = float(first_steps(arm.steps, arm.iqm[:, None], target.iqm)[0])
    if arm.draws is None or target.draws is None:
        return Estimate(value)
    # All arms draw from one stream, so another arm's draw is paired with the baseline's previous one.
    draws = first_steps(arm.steps, arm.draws, np.roll(target.draws[0], 0 if is_baseline else 1))
    low, high = np.quantile(draws, TAILS, method="inverted_cdf")
    return Estimate(value, float(low), float(high))
