"""Normalised scores across environments."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ofenet_exp.report.inputs.benchmarks import Scale
from ofenet_exp.report.statistics.comparison import Comparison
from ofenet_exp.report.statistics.estimates import (
    Bootstrap,
    Estimate,
    has_equal_seeds,
    probability_of_improvement,
)
from ofenet_exp.report.statistics.scales import Scaling, find_scales

_MOST_BLOCKS = 1_000  # that are kept while searching, since their number may double with each arm


@dataclass(frozen=True)
class Aggregate:
    """Every arm here has scores on every environment here."""

    scales: dict[str, Scale]  # by environment
    scaling: Scaling
    tasks: dict[str, list[np.ndarray]]  # by method: its normalised scores on each environment
    bootstraps: dict[str, Bootstrap]
    improvement: dict[str, Estimate]  # over the baseline; empty when that has no scores
    is_exact: bool  # whether an IQM trims exactly a quarter, and not whole runs

    @property
    def envs(self) -> list[str]:
        return list(self.scales)

    @property
    def methods(self) -> list[str]:
        return list(self.tasks)


def aggregate(comparison: Comparison, baseline: str, normalisers: Path | None) -> Aggregate:
    methods, envs = _largest_complete_block(comparison, baseline)
    scales, scaling = find_scales(comparison, envs, normalisers)
    tasks = {
        method: [
            (comparison.cells[method, env].scores - low) / (high - low) for env, (low, high) in scales.items()
        ]
        for method in methods
    }
    improvement = {
        method: Estimate(0.5)
        if method == baseline
        else probability_of_improvement(tasks[method], tasks[baseline])
        for method in methods
        if baseline in tasks
    }
    exact = not all(map(has_equal_seeds, tasks.values()))
    bootstraps = {method: Bootstrap(tasks[method], exact) for method in methods}
    return Aggregate(scales, scaling, tasks, bootstraps, improvement, exact)


def _largest_complete_block(comparison: Comparison, baseline: str) -> tuple[list[str], list[str]]:
    """Averages over unlike sets of tasks cannot be compared, so a gap costs an arm or an environment."""
    scored = {method: envs for method in comparison.methods if (envs := comparison.scored_envs(method))}
    if not scored:
        return [], []

    def arms_on(envs: frozenset[str]) -> list[str]:
        return [method for method in scored if envs <= scored[method]]

    def merit(envs: frozenset[str]) -> tuple:
        methods = arms_on(envs)
        return len(methods) > 1, baseline in methods, len(methods) * len(envs), len(methods), sorted(envs)

    options: list[frozenset[str]] = []
    for own in dict.fromkeys(scored.values()):
        shared = {own, *options, *(own & envs for envs in options)} - {frozenset()}
        options = sorted(shared, key=merit, reverse=True)[:_MOST_BLOCKS]
    return arms_on(options[0]), sorted(options[0])
