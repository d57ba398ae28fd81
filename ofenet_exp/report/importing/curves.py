"""From one seed's rows to its curve. Rows that may be of different runs are never joined or averaged."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.report.importing.export import Export, Row
from ofenet_exp.report.importing.meanings import varies_in_one_run
from ofenet_exp.report.inputs.numerals import readings

Key = tuple[str, str, str, str]  # the method, the environment, the seed and the metric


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
    elif name := next((name for name in differing if not varies_in_one_run(name)), None):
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
    seed = f"Seed {key[2]} of {key[0]} on {key[1]} has two sets of rows over the same steps"
    for name in (name for name in points[0].row.cells if not (name in free or varies_in_one_run(name))):
        if value := _setting_in([point.row.cells.get(name, "") for point in points], points, averaged):
            raise UsageError(f"{seed}, in {points[0].export.path}. {_remedy(name, value)}")
    pairs = list(itertools.pairwise(points))
    returns = [late for early, late in pairs if early.export is late.export and late.step < early.step]
    are_episodes = any(name in free or "ep" in name for name in _beside_the_fields(points[0]))
    if returns and 3 * len(returns) <= len(pairs) and not are_episodes:  # more would be an unsorted file
        earlier = points[: next(at for at, point in enumerate(points) if point is returns[0])]
        known, steps = {point[:2] for point in earlier}, [point.step for point in earlier]
        if any(min(steps) <= p.step <= max(steps) and p[:2] not in known for p in points[len(earlier) :]):
            raise UsageError(
                f"{seed}: they begin again at {returns[0].place}. Delete the rows that a restart replaced, "
                "or give each run its own seed."
            )


def _beside_the_fields(point: Point) -> set[str]:
    return point.row.cells.keys() - point.export.columns.values()


def _setting_in(cells: Sequence[str], points: Sequence[Point], averaged: bool) -> str | None:
    """One of the column's values, if they tell runs apart: as blocks of rows, as grids, or as words."""
    steps = defaultdict(list)
    for cell, point in zip(cells, points, strict=True):
        steps[cell].append(point.step)
    in_blocks = len(list(itertools.groupby(cells))) == len(steps)
    sets = {cell: own for cell, own in steps.items() if len(own) > 1 and (cell or in_blocks)}
    if 4 * sum(map(len, sets.values())) < 3 * len(cells):  # most of its values are met once
        return None
    on_grids = all(len({b - a for a, b in itertools.pairwise(own)}) == 1 for own in sets.values())
    if not (in_blocks or on_grids or (averaged and not any(map(readings, sets)))):
        return None
    spans = sorted((min(own), max(own), cell) for cell, own in sets.items())
    return next(
        (early[2] or late[2] for early, late in itertools.pairwise(spans) if late[0] < early[1]), None
    )
