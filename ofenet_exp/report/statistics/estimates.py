"""The statistics. A sample is one arm's scores on one task; `tasks` are its samples on several."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

LEVEL = 0.95
TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
POWER = 0.8  # the chance with which enough seeds show a real gap
MOST_SEEDS = 1_000
FEW_SEEDS = 5  # below this, no interval is trusted
RESAMPLES = 10_000
_BAND_RESAMPLES = 2_000
_BATCH = 1_000  # resamples in memory at once

Tasks = Sequence[np.ndarray]


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None

    @property
    def is_positive(self) -> bool:
        return self.low is not None and self.low > 0


def t_margin(samples: np.ndarray) -> np.ndarray:
    """Half the width of Student's t interval for the mean over the first axis."""
    return _t_quantile(len(samples) - 1) * samples.std(axis=0, ddof=1) / math.sqrt(len(samples))


@functools.cache
def _t_quantile(freedom: int) -> float:
    return float(stats.t.ppf(TAILS[1], freedom))


def mean_interval(sample: np.ndarray) -> Estimate:
    mean = float(sample.mean())
    if len(sample) < 2:
        return Estimate(mean)
    margin = float(t_margin(sample))
    return Estimate(mean, mean - margin, mean + margin)


def welch_difference(sample: np.ndarray, other: np.ndarray, level: float = LEVEL) -> Estimate:
    difference = float(sample.mean() - other.mean())
    if min(len(sample), len(other)) < 2:
        return Estimate(difference)
    if not (np.ptp(sample) or np.ptp(other)):  # seeds that all agree leave no degrees of freedom
        return Estimate(difference, difference, difference)
    # Shifted, or SciPy takes an arm whose seeds all score alike for a loss of precision.
    test = stats.ttest_ind(sample - sample[0], other - other[0], equal_var=False)
    margin = float(np.ptp(test.confidence_interval(level))) / 2
    return Estimate(difference, difference - margin, difference + margin)


def seeds_to_settle(gap: float, variance: float, other_variance: float, level: float = LEVEL) -> int | None:
    """The fewest seeds of each arm with which Welch's interval would exclude zero with a chance of POWER.

    The variances are those of one seed. None means more than MOST_SEEDS.
    """
    if not (total := variance + other_variance):
        return FEW_SEEDS
    seeds = np.arange(FEW_SEEDS, MOST_SEEDS + 1)
    freedom = (seeds - 1) / ((variance / total) ** 2 + (other_variance / total) ** 2)
    errors = stats.t.ppf((1 + level) / 2, freedom) + stats.t.ppf(POWER, freedom)
    enough = seeds[errors * np.sqrt(total / seeds) <= gap]
    return int(enough[0]) if len(enough) else None


def _exact_iqm(tasks: Tasks) -> np.ndarray:
    """Each task weighs the same, and exactly a quarter of the weight goes at each end."""
    scores, counts = np.concatenate(tasks, axis=-1), [task.shape[-1] for task in tasks]
    order = scores.argsort(axis=-1)
    shares = (1 / np.repeat(counts, counts) / len(tasks))[order]
    within = np.diff(shares.cumsum(axis=-1).clip(0.25, 0.75), axis=-1, prepend=0.25)
    return 2 * (within * np.take_along_axis(scores, order, axis=-1)).sum(axis=-1)


def has_equal_seeds(tasks: Tasks) -> bool:
    return len({task.shape[-1] for task in tasks}) == 1


def centres(tasks: Tasks, exact: bool = False) -> dict[str, np.ndarray]:
    """Over the last axis: the IQM of all runs, and the median and mean of the task means.

    With equal seeds, unless it is to be `exact`, the IQM is rliable's, which drops only whole runs.
    """
    means = np.stack([task.mean(axis=-1) for task in tasks], axis=-1)
    is_whole = has_equal_seeds(tasks) and not exact
    return {
        "iqm": stats.trim_mean(np.concatenate(tasks, axis=-1), 0.25, axis=-1)
        if is_whole
        else _exact_iqm(tasks),
        "median": np.median(means, axis=-1),
        "mean": means.mean(axis=-1),
    }


class Bootstrap:
    """An arm's centres, with runs resampled within each task. A task with one run leaves no interval."""

    def __init__(self, tasks: Tasks, exact: bool = False) -> None:
        self._tasks, self._is_exact = tasks, exact or not has_equal_seeds(tasks)
        self._values = {name: float(value) for name, value in centres(tasks, exact).items()}
        self._draws: dict[str, np.ndarray] = {}
        if _can_resample(tasks):
            found = stats.bootstrap(
                tasks,
                lambda *drawn, axis: np.stack(list(centres(drawn, exact).values())),
                n_resamples=RESAMPLES,
                batch=_BATCH,
                method="percentile",
                rng=_generator(),
            )
            self._draws = dict(zip(self._values, found.bootstrap_distribution, strict=True))

    def estimate(self, centre: str) -> Estimate:
        return _percentile_interval(self._values[centre], self._draws.get(centre))

    def seed_variance(self) -> float:
        """The variance of the IQM, times the seeds on each task, without the bootstrap's shrinkage."""
        seeds = stats.hmean([len(task) for task in self._tasks])
        return float(self._draws["iqm"].var() * seeds**2 / (seeds - 1))

    def iqm_minus(self, other: "Bootstrap", level: float = LEVEL) -> Estimate:
        """Whole runs are another share of each arm if their numbers differ, which would pass for a lead."""
        alike = len(self._tasks[0]) == len(other._tasks[0]) and self._is_exact == other._is_exact
        if not (alike or (self._is_exact and other._is_exact)):
            return Bootstrap(self._tasks, True).iqm_minus(Bootstrap(other._tasks, True), level)
        # Both arms drew from one stream, so each draw is paired with the other arm's previous one.
        draws = self._draws["iqm"] - np.roll(other._draws["iqm"], 1) if self._draws and other._draws else None
        return _percentile_interval(self._values["iqm"] - other._values["iqm"], draws, level)


def resampled_iqms(tasks: Tasks, exact: bool = False) -> np.ndarray | None:
    """IQMs by step and then by resample. Each task has a row for each step, and a run is drawn whole."""
    counts = tuple(task.shape[1] for task in tasks)
    if min(counts) < 2:
        return None
    runs, shares = sum(counts), np.concatenate(_weights(counts, _BAND_RESAMPLES), axis=1).T / len(counts)
    trim = runs // 4 / runs if has_equal_seeds(tasks) and not exact else 0.25
    scores = np.concatenate(tasks, axis=1)
    draws, shares = np.empty((len(scores), _BAND_RESAMPLES)), np.ascontiguousarray(shares)
    for step, order in enumerate(scores.argsort(axis=1)):
        # From the lowest score, each rise to the next counts by the share of the middle half above it.
        ranked, below = scores[step, order], shares[order[:-1]]
        for rank in range(1, runs - 1):
            below[rank] += below[rank - 1]
        above = np.subtract(1 - trim, below.clip(trim, 1 - trim, out=below), out=below)
        draws[step] = ranked[0] + np.einsum("r,rd->d", np.diff(ranked), above) / (1 - 2 * trim)
    return draws


def probability_of_improvement(tasks: Tasks, baseline: Tasks) -> Estimate:
    """The chance that a run beats a run of the baseline, ties counting half, averaged over tasks."""
    wins = [(1 + np.sign(ours[:, None] - theirs)) / 2 for ours, theirs in zip(tasks, baseline, strict=True)]
    value = float(np.mean([task.mean() for task in wins]))
    if not _can_resample([*tasks, *baseline]):
        return Estimate(value)
    weights = _weights(tuple(runs for task in wins for runs in task.shape), RESAMPLES)
    draws = [
        np.einsum("dr,dr->d", ours @ task, theirs)
        for task, ours, theirs in zip(wins, weights[::2], weights[1::2], strict=True)
    ]
    return _percentile_interval(value, np.mean(draws, axis=0))


def performance_profile(tasks: Tasks, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The share of runs above each threshold, averaged over tasks, and its band as two rows."""
    above = [task[:, None] > thresholds for task in tasks]
    shares = np.mean([task.mean(axis=0) for task in above], axis=0)
    if not _can_resample(tasks):
        return shares, None
    weights = _weights(tuple(map(len, tasks)), _BAND_RESAMPLES)
    draws = sum(each @ task for each, task in zip(weights, above, strict=True)) / len(tasks)
    return shares, np.quantile(draws, TAILS, axis=0)


def _generator() -> np.random.Generator:
    """Fresh for each estimate, so that none depends on which others were made."""
    return np.random.default_rng(0)


def _can_resample(tasks: Tasks) -> bool:
    return all(len(task) > 1 for task in tasks)


@functools.lru_cache(maxsize=2)
def _weights(counts: tuple[int, ...], resamples: int) -> list[np.ndarray]:
    """For samples with these numbers of runs, each run's share of each resample."""
    rng = _generator()
    return [rng.multinomial(runs, np.full(runs, 1 / runs), size=resamples) / runs for runs in counts]


def _percentile_interval(value: float, draws: np.ndarray | None, level: float = LEVEL) -> Estimate:
    if draws is None:
        return Estimate(value)
    low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2])
    return Estimate(value, float(low), float(high))
