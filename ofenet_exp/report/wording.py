"""How the report writes numbers and lists."""

import math
from collections.abc import Collection, Iterable, Sequence

from ofenet_exp.report.statistics.comparison import Comparison
from ofenet_exp.report.statistics.estimates import Estimate

SCORE_DECIMALS = 3


def return_decimals(comparison: Comparison, env: str) -> int:
    """Enough for four digits of the environment's largest mean, so that a column lines up."""
    largest = max((abs(cell.mean.value) for cell in comparison.column(env).values() if cell.mean), default=0)
    return max(0, 3 - math.floor(math.log10(largest))) if largest else 1


def number(value: float, decimals: int, signed: bool = False) -> str:
    return f"{value:{'+' if signed else ''}z.{min(decimals, 12)}f}".replace("-", "−")


def short_count(count: float) -> str:
    """To three digits, as in 315k."""
    count = float(f"{count:.3g}")
    unit, scale = next((each for each in (("M", 1e6), ("k", 1e3)) if count >= each[1]), ("", 1))
    return f"{count / scale:g}{unit}"


def with_margin(estimate: Estimate, decimals: int, signed: bool = False) -> str:
    margin = "" if estimate.high is None else f" ± {number(estimate.high - estimate.value, decimals)}"
    return number(estimate.value, decimals, signed) + margin


def with_interval(estimate: Estimate, decimals: int, signed: bool = False) -> str:
    text = number(estimate.value, decimals, signed)
    if estimate.low is None or estimate.high is None:
        return text
    return f"{text} [{number(estimate.low, decimals)}, {number(estimate.high, decimals)}]"


def listed(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last


def seeds_named(seeds: Sequence[str]) -> str:
    return f"seed{'s' * (len(seeds) > 1)} {listed(seeds)}"


def smoothing(windows: Collection[int], points: str) -> str:
    """A sentence for a caption; none where nothing was smoothed."""
    if (widest := max(windows, default=1)) == 1:
        return ""
    count = f"{'up to ' * (len(windows) > 1)}{widest} {points}"
    return f" Each run is first smoothed by a centred mean over {count}, and over fewer near its ends."


def shortest_budget(comparison: Comparison, envs: Sequence[str]) -> str:
    """A sentence for the caption of what stops at the earliest of these tasks' compared steps."""
    steps = {env: comparison.steps[env] or 0 for env in envs}
    shortest = [env for env, step in steps.items() if step == min(steps.values())]
    if len(shortest) == len(envs):
        return ""
    return f" All environments are taken up to step {min(steps.values()):,}, the last of {listed(shortest)}."


def at_steps(comparison: Comparison, envs: Sequence[str]) -> str:
    steps = {env: step for env in envs if (step := comparison.steps[env]) is not None}
    if len(set(steps.values())) == 1:
        return f"at step {max(steps.values()):,}"
    return f"at step {listed(f'{step:,} on {env}' for env, step in steps.items())}" if steps else "so far"
