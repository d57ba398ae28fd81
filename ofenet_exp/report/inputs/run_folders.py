"""Trials from run folders."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic_core import from_json

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.report.inputs.benchmarks import benchmark_of_run
from ofenet_exp.report.inputs.metric import by_step, is_loss
from ofenet_exp.report.inputs.trials import RETURN, Series, Trial, clean_label
from ofenet_exp.runs.arms import members
from ofenet_exp.runs.folder import Config, Run, Status
from ofenet_exp.runs.identity import GROUPS, show
from ofenet_exp.runs.metrics import ZERO_IF_ABSENT, Row, read_metrics
from ofenet_exp.runs.naming import Arm

LOSS_PREFIX = "loss:"  # before the metric, in the name of the series of any loss that is not listed below
# Each series, with the metrics on its two axes.
_SERIES = {
    "wall_time": ("time/elapsed", "eval/return"),
    "aux_loss": ("step", "loss/aux"),
    "pretrain_loss": ("pretrain/update", "pretrain/loss"),
    "q_bias": ("step", "q_bias/mean"),
    "q_bias_std": ("step", "q_bias/std"),
    "effective_rank": ("step", "features/effective_rank"),
    "dormant_share": ("step", "features/dormant_share"),
}
_DRAWN = frozenset(y for _, y in _SERIES.values())


def read_runs(runs: Iterable[Run], metric: str = RETURN) -> tuple[list[Trial], list[str]]:
    """The trials, and a sentence for each run that is left out as damaged."""
    configs, statuses, damaged = {}, {}, []
    for run in distinct(runs):
        try:
            statuses[run], configs[run] = sound_run(run)
        except UsageError as error:
            damaged.append(str(error))
    trials, logging_tasks = {}, set()
    for run, trial in name_runs(configs, statuses).items():
        try:
            rows = read_rows(run.metrics_path)
            losses = sorted(filter(is_loss, set().union(*rows) - _DRAWN))
            wanted = _DRAWN.union([metric], losses)
            rows = [row for row in rows if not wanted.isdisjoint(row)]
            trials[run] = _with_results(trial, run, statuses[run], rows, metric, losses)
        except UsageError as error:
            damaged.append(str(error))
            continue
        if metric in ZERO_IF_ABSENT and any(metric in row for row in rows):
            logging_tasks.add(configs[run]["env"]["id"])
    for run in trials if metric in ZERO_IF_ABSENT else ():
        if configs[run]["env"]["id"] not in logging_tasks:  # its zeros say nothing
            trials[run] = dataclasses.replace(trials[run], returns={})
    return list(trials.values()), damaged


def distinct(runs: Iterable[Run]) -> list[Run]:
    """A seed that is a link to another has that one's path, and has to be named."""
    return list({(run.path.resolve(), run.path.name): run for run in runs}.values())


def sound_run(run: Run) -> tuple[Status, Config]:
    if (status := run.status(thorough=True))["state"] == "damaged":
        raise UsageError(f"{_short_path(run.path)} is damaged: {status['reason']}.")
    try:
        Arm.of(config := run.settings())
    except (KeyError, TypeError, AttributeError):
        raise UsageError(
            f"{run.path / 'config.yaml'} has no env.id. Launching the run again rewrites it."
        ) from None
    return status, config


def name_runs(configs: Mapping[Run, Config], statuses: Mapping[Run, Status]) -> dict[Run, Trial]:
    """Each run under its arm's and its task's name, with its settings and no results."""
    placed = members(configs, statuses)
    arms = {member.key: member.arm for member in placed.values()}
    settings = {key: {k: show(v) for k, v in {**a.settings, **a.label}.items()} for key, a in arms.items()}
    return {
        run: Trial(
            method=clean_label(member.name),
            env=clean_label(str(member.task)),
            seed=str(run.seed),
            source=_short_path(run.path),
            returns={},
            benchmark=benchmark_of_run(member.arm.env, member.arm.task),
            folder=run.path,
            target=configs[run].get("train", {}).get("steps"),
            settings=settings[member.key],
            typed=frozenset(member.arm.label).difference(GROUPS),
            code=member.code,
        )
        for run, member in placed.items()
    }


def logged_metrics(runs: Iterable[Run]) -> set[str]:
    """Those of one run of each arm."""
    names: set[str] = set()
    for run in {run.path.parent: run for run in runs}.values():
        with contextlib.suppress(UsageError):
            names.update(name for row in read_metrics(run.metrics_path) for name in row)
    return names - {"step"}


def checked_returns(rows: list[Row], run: Run, status: Status) -> dict[int, float]:
    returns: dict[int, float] = {}
    for step, value in _points(rows, "step", "eval/return", run.metrics_path):
        if returns.setdefault(int(step), value) != value:
            raise UsageError(
                f"{run.metrics_path} has two values of eval/return at step {int(step):,}: "
                f"{returns[int(step)]!r} and {value!r}. Delete the line of one."
            )
    # Format 1 has no checksum, but its status repeats the last score.
    if status["state"] == "finished" and status.get("return") not in (None, returns.get(status["step"])):
        raise UsageError(
            f"{run.metrics_path} is damaged: it lacks the score with which the run finished, at step "
            f"{status['step']:,}. Restore it, or start this run afresh with rerun=all."
        )
    return returns


def _with_results(
    trial: Trial, run: Run, status: Status, rows: list[Row], metric: str, losses: Iterable[str]
) -> Trial:
    returns = checked_returns(rows, run, status)
    axes = _SERIES | {LOSS_PREFIX + name: ("step", name) for name in losses}
    series = {name: dict(_points(rows, x, y, run.metrics_path)) for name, (x, y) in axes.items()}
    if metric != RETURN:
        logged = by_step(metric, _points(rows, "step", metric, run.metrics_path), sorted(returns))
        returns = dict.fromkeys(returns, 0.0) | logged if metric in ZERO_IF_ABSENT else logged
        times = dict(_points(rows, "step", "time/elapsed", run.metrics_path))
        series["wall_time"] = {times[step]: value for step, value in returns.items() if step in times}
    return dataclasses.replace(
        trial,
        returns=returns,
        logged_as=metric,
        state=status["state"],
        reason=clean_label(str(status.get("reason") or "")) or None,
        target=status.get("steps") or trial.target,
        series={name: Series.of(points) for name, points in series.items() if points},
        notes=tuple(clean_label(str(note)) for note in status.get("notes") or ()),
        commit=str(status["commit"]) if status.get("commit") else None,
        machine=_machine(status),
    )


def _machine(status: Status) -> str | None:
    hardware = " with ".join(str(part) for part in (status.get("hardware") or {}).values() if part)
    return clean_label(f"{hardware} ({status.get('backend')})") if hardware else None


def read_rows(path: Path) -> list[Row]:
    """Parsing a sound file in one call is much faster than line by line."""
    try:
        rows = from_json(b"[%s]" % path.read_bytes().rstrip().replace(b"\n", b","))
    except (FileNotFoundError, ValueError):
        rows = None
    if rows is None or not all(isinstance(row, dict) and "step" in row for row in rows):
        rows = read_metrics(path)  # forgives a torn last line, and names any other
    return rows


def _points(rows: list[Row], x: str, y: str, path: Path) -> list[tuple[float, float]]:
    points = [(row[x], row[y]) for row in rows if y in row and x in row]
    for point in points:
        try:
            if math.isfinite(point[0]) and math.isfinite(point[1]):
                continue
        except TypeError:
            pass
        raise UsageError(
            f"{path} has {y} = {point[1]!r} at {x} = {point[0]!r}, and both must be finite numbers. "
            "Mend or delete that line."
        )
    return points


def _short_path(path: Path) -> str:
    working = Path(os.getcwd())
    return clean_label(str(path.relative_to(working) if path.is_relative_to(working) else path))
