"""What wandb shows of a run besides its settings and its rows: names, tags, notes and commit."""

import contextlib
import functools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs.arms import members
from ofenet_exp.runs.folder import Config, Run
from ofenet_exp.runs.naming import Arm
from ofenet_exp.runs.stored_code import StoredCode
from ofenet_exp.tracking.settings import tag_list
from ofenet_exp.tracking.snapshot import Snapshot

_HIDDEN = "OFENET_"


@dataclass(frozen=True)
class Names:
    task: str
    arm: str  # no other arm of the task has it
    group: str  # the arm's folder, and the version of the code if that holds older runs too


@dataclass(frozen=True)
class Description:
    task: str
    arm: str
    group: str
    tags: list[str]
    notes: str | None
    commit: str | None


@functools.lru_cache(maxsize=4096)
def _settings(path: Path, version: tuple[int, ...]) -> Config:
    """Cached, since a mirror names the whole sweep for each run that it opens."""
    Arm.of(config := Run(path).settings())
    return config


def name_sweep(runs: Iterable[Run]) -> dict[Run, Names]:
    configs = {}
    for run in runs:
        with contextlib.suppress(UsageError, OSError, KeyError, TypeError):
            file, arm = (run.path / "config.yaml").stat(), run.path.parent.stat()
            configs[run] = _settings(run.path, (file.st_ino, file.st_mtime_ns, arm.st_mtime_ns))
    placed = members(configs, {run: run.recorded_status() for run in configs})
    oldest: dict[str, int] = {}
    for run, member in placed.items():
        oldest[run.arm] = min(member.key[1], oldest.get(run.arm, member.key[1]))
    return {
        run: Names(each.task, each.name, run.arm + f"-v{each.key[1]}" * (each.key[1] > oldest[run.arm]))
        for run, each in placed.items()
    }


def names_around(run: Run) -> dict[Run, Names]:
    """From its own arm and one seed of each other, since every job of a sweep asks."""
    seeds = (min(folder.glob("seed*/config.yaml"), default=None) for folder in run.sweep.glob("*-*/"))
    own = run.path.parent.glob("seed*/config.yaml") if run.recorded_status().get("code") else ()
    return name_sweep({run, *(Run(config.parent) for config in (*seeds, *own) if config)})


def hide_variables() -> None:
    """From the client, which would put their values in place of what a run has in wandb."""
    for name in ("WANDB_TAGS", "WANDB_NOTES"):
        if name in os.environ:
            os.environ[_HIDDEN + name] = os.environ.pop(name)


def _commit(snapshot: Snapshot) -> str | None:
    """The user's project's, or else the framework's."""
    try:
        versions = StoredCode(snapshot.run).versions()
    except UsageError:  # the project's is unknown, and the framework's would pass for it
        return None
    if git := versions[-1].get("git") if versions else None:
        return git["commit"] + "-dirty" * bool(git["edited"])
    return snapshot.status.get("commit")


def describe(snapshot: Snapshot, sweep_names: Mapping[Run, Names]) -> Description:
    run, chosen = snapshot.run, snapshot.config["wandb"]
    if not (names := sweep_names.get(run)):
        raise UsageError(f"{run.path / 'config.yaml'} has no env.id. Launching the run again rewrites it.")
    try:
        tags = tag_list(chosen.get("tags") or os.environ.get(f"{_HIDDEN}WANDB_TAGS"))
    except ValueError as reason:
        raise UsageError(f"{'wandb.tags' if chosen.get('tags') else 'WANDB_TAGS'}: {reason}.") from None
    notes = chosen.get("notes") or os.environ.get(f"{_HIDDEN}WANDB_NOTES")
    return Description(names.task, names.arm, names.group, tags, notes or None, _commit(snapshot))
