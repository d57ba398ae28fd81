"""Runs and their metrics as pandas tables. Whatever could mislead in one comes with a warning."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ofenet_exp.basics.collector import collector_paused
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.report.inputs.run_folders import (
    checked_returns,
    distinct,
    name_runs,
    read_rows,
    sound_run,
)
from ofenet_exp.runs.arms import members
from ofenet_exp.runs.code_versions import differences
from ofenet_exp.runs.folder import Config, Run, Status, find_runs
from ofenet_exp.runs.identity import flatten
from ofenet_exp.runs.metrics import ZERO_IF_ABSENT, Row
from ofenet_exp.runs.search_record import roles_among

AnyPath = str | os.PathLike[str]
Paths = AnyPath | Iterable[AnyPath]
_OWN_COLUMNS = ("path", "state", "seed", "arm", "task", "step", "reason", "notes")
_OF_THE_RUN = ("path", "state", "search.role")  # in the table of metrics
_NAMED = 3


class _Sound(NamedTuple):
    status: Status
    config: Config
    metrics: Any  # what was kept of its rows
    search: dict[str, Any]


def load_runs(*paths: Paths) -> pd.DataFrame:
    """A row for each run at or below these folders.

    The columns are `path`, `state`, `seed`, `arm`, `task`, `step`, `reason` and `notes`, each group's choice,
    every setting under its dotted key, and each metric's last value. A damaged run has neither.
    """
    return table_of_runs(_find(paths))


def load_metrics(*paths: Paths) -> pd.DataFrame:
    """A row for each line of each run's metrics.jsonl, with the run's `path` and `state`.

    Where there is a search, `search.role` says what each run was for. A damaged run has no rows.
    """
    sound, damaged = _read(_find(paths), pd.DataFrame)
    for doubt in _doubts(sound, damaged):
        warnings.warn(doubt, stacklevel=2)
    tables = [
        read.metrics.rename(columns={name: f"metrics.{name}" for name in _OF_THE_RUN}).assign(
            path=str(run.path)
        )
        for run, read in sound.items()
        if len(read.metrics)
    ]
    table = _led_by(("path", "step"), pd.concat(tables, ignore_index=True) if tables else pd.DataFrame())
    table["state"] = table["path"].map({str(run.path): read.status["state"] for run, read in sound.items()})
    if roles := {str(run.path): read.search["search.role"] for run, read in sound.items() if read.search}:
        table["search.role"] = table["path"].map(roles)
    return _with_zeros(_led_by(("path", "step", "state"), table), sound)


def table_of_runs(runs: Sequence[Run]) -> pd.DataFrame:
    sound, damaged = _read(runs, _last_values)
    for doubt in _doubts(sound, damaged):
        warnings.warn(doubt, stacklevel=3)
    names = name_runs(*_configs_and_statuses(sound))
    settings = {run: _settings(read.config) for run, read in sound.items()}
    taken = set(_OWN_COLUMNS).union(*settings.values())
    rows = []
    for run in runs:
        row: dict[str, Any] = {"path": str(run.path), "seed": run.seed}
        if run in damaged:
            rows.append(row | {"state": "damaged", "reason": damaged[run]})
            continue
        status, _, last, search = sound[run]
        row |= {"state": status["state"], "arm": names[run].method, "task": names[run].env}
        row["step"] = max(status["step"], last.pop("step", 0))  # the status lags behind a run in training
        row |= {"reason": status.get("reason"), "notes": " ".join(status.get("notes", ())) or None}
        metrics = {f"metrics.{name}" if name in taken else name: value for name, value in last.items()}
        rows.append(row | search | settings[run] | metrics)
    return _with_zeros(_led_by(_OWN_COLUMNS, pd.DataFrame(rows)), sound)


def flat_paths(given: Sequence[Paths]) -> list[Path]:
    """Each is a path, or a list or a column of them."""
    listed = ([each] if isinstance(each, str | os.PathLike) else each for each in given)
    return [Path(path).expanduser() for paths in listed for path in paths]


def _find(given: Sequence[Paths]) -> list[Run]:
    if not (paths := flat_paths(given)):
        raise UsageError("No folder was given. Give a sweep's, such as multirun/default, or a run's.")
    return distinct(run for path in paths for run in find_runs(path))


@collector_paused()  # it would walk all that has been read, again and again
def _read(runs: Sequence[Run], keep: Callable[[list[Row]], Any]) -> tuple[dict[Run, _Sound], dict[Run, str]]:
    """The runs that a report would read, and for the others why it would not."""
    sound, damaged, searched = {}, {}, dict(_search_columns(runs))
    for run in runs:
        try:
            status, config = sound_run(run)
            checked_returns(rows := read_rows(run.metrics_path), run, status)
            sound[run] = _Sound(status, config, keep(rows), searched.get(run, {}))
        except UsageError as error:
            damaged[run] = str(error)
    return sound, damaged


def _search_columns(runs: Sequence[Run]) -> Iterator[tuple[Run, dict[str, Any]]]:
    for run, (role, trial) in roles_among(runs)[0].items():
        yield run, {"search.role": role, "search.trial": trial}


def _configs_and_statuses(sound: dict[Run, _Sound]) -> tuple[dict[Run, Config], dict[Run, Status]]:
    return {run: read.config for run, read in sound.items()}, {
        run: read.status for run, read in sound.items()
    }


def _last_values(rows: list[Row]) -> Row:
    last: Row = {}
    of_evaluations: set[str] = set()
    for row in rows:
        if "eval/return" in row:  # what this evaluation lacks has no earlier one's value
            last = {name: value for name, value in last.items() if name not in of_evaluations}
            last |= {name: 0.0 for name in ZERO_IF_ABSENT if name in of_evaluations}
            of_evaluations.update(row)
        last |= row
    return last


def _with_zeros(table: pd.DataFrame, sound: dict[Run, _Sound]) -> pd.DataFrame:
    """In the evaluations that lack a sparse metric, where some run on their task has logged it."""
    for name in (name for name in ZERO_IF_ABSENT if name in table and "eval/return" in table):
        tasks = table["path"].map({str(run.path): read.config["env"]["id"] for run, read in sound.items()})
        known = tasks.isin(tasks[table[name].notna()]) & table["eval/return"].notna()
        table.loc[known & table[name].isna(), name] = 0.0
    return table


def _settings(config: Config) -> dict[str, Any]:
    given = flatten({key: value for key, value in config.items() if key not in ("origin", "seed")})
    settings = config.get("origin", {}).get("choices", {}) | given
    return {f"settings.{key}" if key in _OWN_COLUMNS else key: value for key, value in settings.items()}


def _led_by(columns: Sequence[str], table: pd.DataFrame) -> pd.DataFrame:
    return table.reindex(columns=list(dict.fromkeys([*columns, *table.columns])))


def _doubts(sound: dict[Run, _Sound], damaged: dict[Run, str]) -> Iterator[str]:
    if damaged:
        causes = " ".join(list(damaged.values())[:_NAMED])
        yield f"No numbers are given for {counted(len(damaged), 'damaged run')}. {causes}"
    states = Counter(read.status["state"] for read in sound.values() if read.status["state"] != "finished")
    if states:
        counts = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        yield f"Not every run has finished ({counts}), so some last values are not final. Select by `state`."
    roles = {read.search.get("search.role") for read in sound.values()}
    if len(roles) > 1 and roles != {None, "test"}:
        yield "Only a search's test runs are results; it chose among the others. Select by `search.role`."
    copies, ends = defaultdict(list), defaultdict(set)
    placed = members(*_configs_and_statuses(sound))
    for run, (status, *_) in sound.items():
        copies[arm := placed[run].key, run.seed].append(str(run.path))
        if status["state"] == "finished":
            ends[arm].add(status["step"])
    if repeated := [paths for paths in copies.values() if len(paths) > 1]:
        yield (
            f"{counted(len(repeated), 'seed')} would count more than once, since some runs have the same "
            f"settings and seed, as {' and '.join(repeated[0][:_NAMED])} do."
        )
    if uneven := [steps for steps in ends.values() if len(steps) > 1]:
        steps = " and ".join(f"{step:,}" for step in sorted(uneven[0]))
        yield f"The seeds of {counted(len(uneven), 'arm')} finished at different steps, such as {steps}."
    yield from differences({str(run.path): member.code for run, member in placed.items()})
