"""The returns that count as 0 and as 1 on each task."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ofenet_exp.report.inputs.benchmarks import Benchmark, Scale
from ofenet_exp.report.inputs.score_files import read_normalisers
from ofenet_exp.report.inputs.trials import RETURN, TRAINING_RETURN
from ofenet_exp.report.statistics.comparison import Comparison


@dataclass(frozen=True)
class Scaling:
    """Where the scales come from. A task that has neither source is min-max scaled."""

    file: Path | None = None
    benchmarks: dict[str, set[Benchmark]] = field(default_factory=dict)  # by task, each version that was run


def find_scales(
    comparison: Comparison, envs: Sequence[str], file: Path | None
) -> tuple[dict[str, Scale], Scaling]:
    metric, benchmarks = comparison.metric, {}
    if file:
        scales = read_normalisers(file, envs)
    else:
        if metric.name in (RETURN, TRAINING_RETURN) and metric.better == "higher":
            benchmarks = {env: found for env in envs if (found := _benchmarks_of(comparison, env))}
        scales = {
            env: min(benchmarks[env]).scale if env in benchmarks else _observed_scale(comparison, env)
            for env in envs
        }
    if metric.better == "lower":  # so that 1 is the best score of any metric
        scales = {env: (high, low) for env, (low, high) in scales.items()}
    return scales, Scaling(file, benchmarks)


def _benchmarks_of(comparison: Comparison, env: str) -> set[Benchmark]:
    """Empty too where tasks with different scales were merged."""
    trials = (trial for cell in comparison.column(env).values() for trial in cell.trials)
    found = {trial.benchmark for trial in trials if trial.benchmark}
    return found if len({each.scale for each in found}) == 1 else set()


def _observed_scale(comparison: Comparison, env: str) -> Scale:
    # Early evaluations anchor the low end. Final scores alone would stretch any gap to fill 0 to 1.
    counted = (trial for cell in comparison.column(env).values() for trial in cell.counted)
    lasts = {trial: trial.step_for(comparison.steps[env]) or 0 for trial in counted}
    seen = [value for trial, last in lasts.items() for step, value in trial.returns.items() if step <= last]
    low, high = min(seen), max(seen)
    return (low, high) if low < high else (low - 0.5, high + 0.5)
