"""From one seed's rows to its curve. Rows that may be of different runs are never joined or averaged."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ofenet_exp.errors import UsageError
from ofenet_exp.report.importing.export import Export, Row
from ofenet_exp.report.importing.meanings import is_of_an_episode

Key = tuple[str, str, str, str]  # the method, the environment, the seed and the metric
_ROWS_FOR_A_SETTING = 2  # each value of a column that tells runs apart has at least so many


class Point(NamedTuple):
    step: int
    value: float | None
    export: Export
    row: Row

    @property
    def place(self) -> str:
        return f"{self.export.path}, line {self.row.line}"


def curve_of(
    key: Key, points: Sequence[Point], every: int | None, free: Collection[str]
) -> dict[int, float | None]:
    """`free` are the columns in which one run's rows may differ."""
    first: dict[int, Point] = {}
    for point in (point for point in points if point.value is not None):
        if (other := first.setdefault(point.step, point)).value != point.value:
            _refuse_clash(key, other, point, bool(every), free)
    _refuse_two_runs(key, points, bool(every), free)
    if not every:
        return {
            step: first[step].value if step in first else None for step in sorted({p.step for p in points})
        }
    stretches, last = defaultdict(list), max(point.step for point in points)
    if last > every > 2 * (last % every):  # a few episodes past the budget would be the final score
        last -= last % every
    for point in (point for point in points if point.step <= last):
        stretches[min(-(-point.step // every) * every, last)].append(point.value)
    numbers = {step: [value for value in values if value is not None] for step, values in stretches.items()}
    return {step: statistics.fmean(values) if values else None for step, values in sorted(numbers.items())}


def _remedy(name: str, value: str) -> str:
    return (
        f"They differ in {name}. Keep one with --where '{name}={value}', or tell them apart, as with "
        f"--columns 'method={name}' or 'seed={name}'. If they are of one run, average with --over '{name}'."
    )


def _refuse_clash(key: Key, first: Point, second: Point, averaged: bool, free: Collection[str]) -> None:
    ours, theirs = first.row.cells, second.row.cells
    differing = (name for name in ours if ours[name] != theirs.get(name) and name not in free)
    if first.export is not second.export:
        remedy = "Tell the files apart with --from-path, such as '{method}/{env}/seed{seed}.csv'."
    elif name := next((name for name in differing if not is_of_an_episode(name)), None):
        remedy = _remedy(name, ours[name])
    elif averaged:
        return
    else:
        remedy = (
            "Keep one with --where or, if they are episodes of one evaluation, average them with --every 1."
        )
    raise UsageError(
        f"Seed {key[2]} of {key[0]} on {key[1]} has two returns at step {first.step:,}: {first.value!r} in "
        f"{first.place}, and {second.value!r} in {second.place}. {remedy}"
    )


def _refuse_two_runs(key: Key, points: Sequence[Point], averaged: bool, free: Collection[str]) -> None:
    """On unlike grids they never clash, but a setting's values then hold over the same steps."""
    goes_back = any(a.export is b.export and b.step < a.step for a, b in itertools.pairwise(points))
    for name in points[0].row.cells if averaged or goes_back else ():
        if name in free or is_of_an_episode(name):
            continue
        steps = defaultdict(list)
        for point in points:
            steps[point.row.cells.get(name, "")].append(point.step)
        steps.pop("", None)
        if len(steps) < 2 or min(map(len, steps.values())) < _ROWS_FOR_A_SETTING:
            continue
        spans = sorted((min(own), max(own), value) for value, own in steps.items())
        for (_, end, value), (start, _, _) in itertools.pairwise(spans):
            if start < end:
                raise UsageError(
                    f"Seed {key[2]} of {key[0]} on {key[1]} has two sets of rows over the same steps, in "
                    f"{points[0].export.path}. {_remedy(name, value)}"
                )
