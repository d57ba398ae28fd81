"""Trials from run folders."""

import dataclasses
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic_core import from_json

from ofenet_exp.errors import UsageError
from ofenet_exp.report.inputs.trials import Series, Trial, clean_label
from ofenet_exp.runs.folder import Config, Run
from ofenet_exp.runs.identity import GROUPS, arm_hash, show
from ofenet_exp.runs.metrics import Row, read_metrics
from ofenet_exp.runs.naming import Arm, name_arms, name_tasks

# Each series, with the metrics on its two axes.
_SERIES = {
    "wall_time": ("time/elapsed", "eval/return"),
    "aux_loss": ("step", "loss/aux"),
    "pretrain_loss": ("pretrain/update", "pretrain/loss"),
    "q_bias": ("step", "q_bias/mean"),
    "q_bias_std": ("step", "q_bias/std"),
}
_DRAWN = frozenset(y for _, y in _SERIES.values())
_HASH_SUFFIX = re.compile(r"-([0-9a-f]{10})$")


def read_runs(runs: Iterable[Run]) -> list[Trial]:
    configs = {run: run.config() for run in {run.path.resolve(): run for run in runs}.values()}
    hashes = {run: _hash_of(run, config) for run, config in configs.items()}
    arms: dict[str, Arm] = {}
    for run in sorted(configs, key=lambda run: run.path):  # names must not depend on the order given
        try:
            arm = Arm.of(configs[run])
        except (KeyError, TypeError, AttributeError):
            raise UsageError(
                f"{run.path / 'config.yaml'} has no env.id. Launching the run again rewrites it."
            ) from None
        known = arms.setdefault(hashes[run], arm)
        merged = ({**getattr(arm, part), **getattr(known, part)} for part in ("label", "settings", "task"))
        arms[hashes[run]] = Arm(known.env, *merged)
    names, tasks = _distinct_names(arms), name_tasks(arms)
    arms = {key: dataclasses.replace(arm, env=tasks[key]) for key, arm in arms.items()}
    return [_read_run(run, names[hashes[run]], arms[hashes[run]], config) for run, config in configs.items()]


def _hash_of(run: Run, config: Config) -> str:
    # The folder's hash comes first, since a later release may add keys to the new seeds of an old arm.
    match = _HASH_SUFFIX.search(run.arm)
    return match[1] if match else arm_hash(config)


def _distinct_names(arms: Mapping[str, Arm]) -> dict[str, str]:
    names = {key: clean_label(name) for key, name in name_arms(arms).items()}
    tasks = name_tasks(arms)
    uses = Counter((tasks[key], name) for key, name in names.items())
    return {key: f"{name} ({key})" if uses[tasks[key], name] > 1 else name for key, name in names.items()}


def _read_run(run: Run, method: str, arm: Arm, config: Config) -> Trial:
    status, rows = run.status(), _read_rows(run.metrics_path)
    returns: dict[int, float] = {}
    for step, value in _points(rows, "step", "eval/return", run.metrics_path):
        if returns.setdefault(int(step), value) != value:
            raise UsageError(
                f"{run.metrics_path} has two values of eval/return at step {int(step):,}: "
                f"{returns[int(step)]!r} and {value!r}. Delete the line of one."
            )
    series = {name: dict(_points(rows, x, y, run.metrics_path)) for name, (x, y) in _SERIES.items()}
    return Trial(
        method=method,
        env=clean_label(str(arm.env)),
        seed=str(run.seed),
        source=_short_path(run.path),
        returns=returns,
        state=status["state"],
        reason=clean_label(str(status.get("reason") or "")) or None,
        target=status.get("steps") or config.get("train", {}).get("steps"),
        series={name: Series.of(points) for name, points in series.items() if points},
        settings={key: show(value) for key, value in {**arm.settings, **arm.label}.items()},
        typed=frozenset(arm.label).difference(GROUPS),
        notes=tuple(clean_label(str(note)) for note in status.get("notes") or ()),
        commit=str(status["commit"]) if status.get("commit") else None,
        code=status.get("code", {}),
    )


def _read_rows(path: Path) -> list[Row]:
    """The rows that a report draws. Parsing a sound file in one call is much faster than line by line."""
    try:
        rows = from_json(b"[%s]" % path.read_bytes().rstrip().replace(b"\n", b","))
    except (FileNotFoundError, ValueError):
        rows = None
    if rows is None or not all(isinstance(row, dict) and "step" in row for row in rows):
        rows = read_metrics(path)  # forgives a torn last line, and names any other
    return [row for row in rows if not _DRAWN.isdisjoint(row)]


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
