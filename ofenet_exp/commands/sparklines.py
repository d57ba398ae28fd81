"""An arm's curve and its trend, for a terminal."""

import bisect
import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence

BLOCKS = " ▁▂▃▄▅▆▇█"
_LEAST_FOR_A_TREND = 4  # evaluations
_FLAT = 0.02  # of the range of the returns

Returns = Mapping[int, float]  # by step


def mean_curve(runs: Sequence[Returns], end: int, width: int) -> list[float]:
    """For each of `width` stretches up to `end`, the mean of the seeds that have come that far.

    A seed counts with its evaluations in the stretch, or else with its next one.
    """
    stretches = defaultdict(list)
    for run in runs:
        steps, values = zip(*sorted(run.items()), strict=True) if run else ((), ())
        first = 0
        for place in range(width):
            last = bisect.bisect_right(steps, end * (place + 1) / width)
            if own := values[first : max(last, first + 1)]:
                stretches[place].append(sum(own) / len(own))
            first = last
    return [sum(values) / len(values) for values in stretches.values()]


def bars(curve: Sequence[float], low: float, high: float, height: int) -> list[str]:
    """Lines of text, from the top. The lowest value still has a bar."""
    eighths = [1 + round((8 * height - 1) * (value - low) / (high - low or 1)) for value in curve]
    return [
        "".join(BLOCKS[min(max(bar - 8 * line, 0), 8)] for bar in eighths) for line in reversed(range(height))
    ]


def trend(runs: Sequence[Returns]) -> float | None:
    """The mean change from each seed's second-last fifth to its last. It is 0 where that could be noise."""
    changes, variance, seen = [], 0.0, list[float]()
    for run in (run for run in runs if len(run) >= _LEAST_FOR_A_TREND):
        values, size = [run[step] for step in sorted(run)], max(2, len(run) // 5)
        for part in (before := values[-2 * size : -size], after := values[-size:]):
            mean = statistics.fmean(part)
            variance += sum((value - mean) ** 2 for value in part) / (size - 1) / size
        changes.append(statistics.fmean(after) - statistics.fmean(before))
        seen += min(values), max(values)
    if not changes:
        return None
    change = statistics.fmean(changes)
    between = sum((each - change) ** 2 for each in changes) / max(1, len(changes) - 1) / len(changes)
    error = math.sqrt(max(variance / len(changes) ** 2, between))  # within seeds, or between them
    return change if abs(change) > max(2 * error, _FLAT * (max(seen) - min(seen))) else 0.0
