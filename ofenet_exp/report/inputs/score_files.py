"""The two kinds of CSV that a report reads: scores and normalisers."""

import re
from collections.abc import Sequence
from pathlib import Path

from ofenet_exp.errors import UsageError, suggest
from ofenet_exp.report.inputs.sheets import read_sheet
from ofenet_exp.report.inputs.trials import BROKEN, UNFINISHED, Trial, clean_label

STATE_COLUMN = "run_state"
_STATES = ("finished", *UNFINISHED, *BROKEN)
_WHOLE_NUMBER = re.compile(r"0*(\d+)([.,]0{1,2})?")

Scale = tuple[float, float]  # the returns that count as 0 and as 1
_Key = tuple[str, str, str]


def read_scores(path: Path) -> tuple[list[Trial], list[str]]:
    """The file's trials, and a note if some rows have no return."""
    sheet = read_sheet(path, ("method", "env", "seed"), ("step", "return"), optional=STATE_COLUMN)
    seeds = [match[1] if (match := _WHOLE_NUMBER.fullmatch(seed)) else seed for seed in sheet.labels("seed")]
    keys = list(zip(sheet.labels("method"), sheet.labels("env"), seeds, strict=True))
    returns: dict[_Key, dict[int, float]] = {key: {} for key in keys}
    lines: dict[_Key, dict[int, int]] = {key: {} for key in returns}
    empty = []
    rows = zip(keys, sheet.counts("step"), sheet.numbers("return"), strict=True)
    for row, (key, step, value) in enumerate(rows):
        if value is None:
            empty.append(str(sheet.lines[row]))
            continue
        first = lines[key].setdefault(step, sheet.lines[row])
        if returns[key].setdefault(step, value) != value:
            raise sheet.error(
                row,
                f"seed {key[2]} of {key[0]} on {key[1]} has the return {value!r} at step {step:,}, but "
                f"{returns[key][step]!r} on line {first}. Delete one row, or give it another seed.",
            )
    states: dict[_Key, str] = {}
    for row, cell in enumerate(sheet.columns.get(STATE_COLUMN, ())):
        state = cell.lower()
        if state and (state not in _STATES or states.setdefault(keys[row], state) != state):
            raise sheet.error(
                row, f"the {STATE_COLUMN} is {cell!r}. Give each run one of {', '.join(_STATES)}."
            )
    source = clean_label(str(path))
    trials = [
        Trial(*key, source, returns[key], states.get(key, "finished"), lines=lines[key]) for key in returns
    ]
    if not empty:
        return trials, []
    where = ", ".join(empty[:10]) + (f" and {len(empty) - 10:,} more" if len(empty) > 10 else "")
    return trials, [f"{source}, line {where}: there is no return, so the evaluation counts as missing."]


def read_normalisers(path: Path, envs: Sequence[str]) -> dict[str, Scale]:
    sheet = read_sheet(path, ("env",), ("low", "high"))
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
