"""The kinds of CSV that a report reads: scores, published means, and normalisers."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ofenet_exp.basics.errors import UsageError, suggest
from ofenet_exp.report.inputs.benchmarks import Benchmark, Scale, benchmark_named
from ofenet_exp.report.inputs.references import Reference, references_of
from ofenet_exp.report.inputs.sheets import Grid, Sheet, read_grid, write_sheet
from ofenet_exp.report.inputs.trials import BROKEN, RETURN, UNFINISHED, Trial, clean_label

COLUMNS = ("method", "env", "seed", "step", "return")
STATE_COLUMN, METRIC_COLUMN = OPTIONAL = "run_state", "logged_as"
BENCHMARK_COLUMN, NO_BENCHMARK = "normalise_as", "none"
_STATES = ("finished", *UNFINISHED, *BROKEN)
_WHOLE_NUMBER = re.compile(r"0*(\d+)([.,]0{1,2})?")

_Key = tuple[str, str, str, str]  # the method, the environment, the seed and the metric


class Results(NamedTuple):
    trials: list[Trial]
    references: list[Reference]
    notes: list[str]


def read_results(path: Path) -> Results:
    """A file with a mean, and neither seeds nor returns, holds published figures."""
    grid = read_grid(path, COLUMNS)
    if "mean" in grid.names and not {"seed", "return"} & set(grid.names):
        return Results([], references_of(grid), [])
    trials, notes = _scores_of(grid)
    return Results(trials, [], notes)


def seeds_of(sheet: Sheet) -> list[str]:
    """1, 01 and 1.0 are one seed."""
    return [match[1] if (match := _WHOLE_NUMBER.fullmatch(seed)) else seed for seed in sheet.labels("seed")]


def metrics_of(sheet: Sheet) -> list[str]:
    return [cell or RETURN for cell in sheet.columns.get(METRIC_COLUMN, [""] * len(sheet.lines))]


def states_of(sheet: Sheet, keys: Sequence[_Key]) -> dict[_Key, str]:
    states: dict[_Key, str] = {}
    for row, cell in enumerate(sheet.columns.get(STATE_COLUMN, ())):
        state = cell.lower()
        if state and (state not in _STATES or states.setdefault(keys[row], state) != state):
            raise sheet.error(
                row, f"the {STATE_COLUMN} is {cell!r}. Give each run one of {', '.join(_STATES)}."
            )
    return states


def _benchmarks_of(sheet: Sheet, keys: Sequence[_Key]) -> dict[_Key, Benchmark | None]:
    benchmarks = {key: benchmark_named(key[1]) for key in dict.fromkeys(keys)}
    for row, cell in enumerate(sheet.columns.get(BENCHMARK_COLUMN, ())):
        if cell:
            benchmarks[keys[row]] = benchmark_named(cell)
            if not benchmarks[keys[row]] and cell.lower() != NO_BENCHMARK:
                remedy = f"Give a task such as Hopper-v4 or cheetah-run, {NO_BENCHMARK}, or nothing."
                raise sheet.error(row, f"{BENCHMARK_COLUMN} is {cell!r}, which has no normalisers. {remedy}")
    return benchmarks


def _scores_of(grid: Grid) -> tuple[list[Trial], list[str]]:
    """The file's trials, and notes on the rows that may not be what their author meant."""
    optional = (*OPTIONAL, BENCHMARK_COLUMN)
    sheet = grid.sheet(("method", "env", "seed", *optional), ("step", "return"), optional)
    labels = sheet.labels("method"), sheet.labels("env"), seeds_of(sheet), metrics_of(sheet)
    keys = list(zip(*labels, strict=True))
    returns: dict[_Key, dict[int, float]] = {key: {} for key in keys}
    lines: dict[_Key, dict[int, int]] = {key: {} for key in returns}
    empty = []
    rows = zip(keys, sheet.counts("step"), sheet.numbers("return"), strict=True)
    for row, (key, step, value) in enumerate(rows):
        if value is None:
            empty.append(sheet.lines[row])
            continue
        first = lines[key].setdefault(step, sheet.lines[row])
        if returns[key].setdefault(step, value) != value:
            raise sheet.error(
                row,
                f"seed {key[2]} of {key[0]} on {key[1]} has the return {value!r} at step {step:,}, but "
                f"{returns[key][step]!r} on line {first}. Delete one row, or give it another seed.",
            )
    states, source = states_of(sheet, keys), clean_label(str(grid.path))
    trials = [
        Trial(
            *key[:3], source, returns[key], states.get(key, "finished"), None, lines[key], key[3], benchmark
        )
        for key, benchmark in _benchmarks_of(sheet, keys).items()
    ]
    first_cells = zip(sheet.lines, sheet.columns.get(grid.names[0], ()), strict=False)
    doubts = {
        "there is no return, so the evaluation counts as missing": empty,
        "this starts with #, but is a whole row, so it counts. Delete it if it is a comment": [
            line for line, cell in first_cells if cell.startswith("#")
        ],
    }
    return trials, [f"{source}, {lines_named(where)}: {doubt}." for doubt, where in doubts.items() if where]


def lines_named(lines: Sequence[int]) -> str:
    more = f" and {len(lines) - 10:,} more" if len(lines) > 10 else ""
    return f"line {', '.join(map(str, lines[:10]))}{more}"


def write_scores(rows: Iterable[Sequence[str | float | None]]) -> str:
    """Each row ends in its state, its metric and perhaps its benchmark. Their columns may be left out."""
    columns = list(zip(*rows, strict=True)) or [()] * len(COLUMNS)
    usual = {STATE_COLUMN: "finished", METRIC_COLUMN: RETURN, BENCHMARK_COLUMN: None}
    kept = {
        name: column
        for name, column in zip((*COLUMNS, *usual), columns, strict=False)
        if name not in usual or set(column) != {usual[name]}
    }
    return write_sheet(list(kept), zip(*kept.values(), strict=True))


def read_normalisers(path: Path, envs: Sequence[str]) -> dict[str, Scale]:
    sheet = read_grid(path, ("env", "low", "high")).sheet(("env",), ("low", "high"))
    scales: dict[str, Scale] = {}
    rows = zip(sheet.labels("env"), sheet.numbers("low"), sheet.numbers("high"), strict=True)
    for row, (env, low, high) in enumerate(rows):
        if low is None or high is None or high <= low:
            raise sheet.error(
                row, f"{env} needs a low and a greater high: the returns that count as 0 and 1."
            )
        if scales.setdefault(env.casefold(), (low, high)) != (low, high):
            raise sheet.error(row, f"an earlier row gives {env} other values. Delete one of the two.")
    if missing := [env for env in envs if env.casefold() not in scales]:
        raise UsageError(
            *(f"{path} has no row for {env}. Add one.{suggest(env, sheet.labels('env'))}" for env in missing)
        )
    return {env: scales[env.casefold()] for env in envs}
