"""What wandb shows of a run besides its settings and its rows: names, tags, notes and commit."""

import contextlib
import functools
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ofenet_exp.errors import UsageError
from ofenet_exp.runs.folder import Run
from ofenet_exp.runs.naming import Arm, name_arms, name_tasks
from ofenet_exp.runs.stored_code import StoredCode
from ofenet_exp.tracking.settings import tag_list
from ofenet_exp.tracking.snapshot import Snapshot

_HIDDEN = "OFENET_"


@dataclass(frozen=True)
class Names:
    task: str
    arm: str  # no other arm of the task has it


@dataclass(frozen=True)
class Description:
    task: str
    arm: str
    group: str
    tags: list[str]
    notes: str | None
    commit: str | None


@functools.lru_cache(maxsize=4096)
def _arm(path: Path, version: tuple[int, int]) -> Arm:
    """Cached, since a mirror names the whole sweep for each run that it opens."""
    return Arm.of(Run(path).config())


def name_sweep(runs: Iterable[Run]) -> dict[str, Names]:
    """By arm's folder. From the configs, since a status has no trace of an edited YAML file."""
    arms: dict[str, Arm] = {}
    for run in sorted(runs, key=lambda run: run.path):
        with contextlib.suppress(UsageError, OSError, KeyError, TypeError):
            written = (run.path / "config.yaml").stat()
            arm = _arm(run.path, (written.st_ino, written.st_mtime_ns))
            # Seeds of one arm may have been typed differently, named later, or stored by another release.
            known = arms.get(run.arm, arm)
            parts = ({**getattr(arm, part), **getattr(known, part)} for part in ("label", "settings", "task"))
            arms[run.arm] = Arm(known.env, *parts)
    tasks, names = name_tasks(arms), name_arms(arms)
    uses = Counter((tasks[folder], name) for folder, name in names.items())
    return {
        folder: Names(tasks[folder], name if uses[tasks[folder], name] == 1 else f"{name} ({folder[-10:]})")
        for folder, name in names.items()
    }


def names_around(run: Run) -> dict[str, Names]:
    """From one seed of each arm, since every job of a sweep asks."""
    seeds = (min(folder.glob("seed*/config.yaml"), default=None) for folder in run.sweep.glob("*-*/"))
    return name_sweep({run, *(Run(config.parent) for config in seeds if config)})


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


def describe(snapshot: Snapshot, sweep_names: Mapping[str, Names]) -> Description:
    run, chosen = snapshot.run, snapshot.config["wandb"]
    if not (names := sweep_names.get(run.arm)):
        raise UsageError(f"{run.path / 'config.yaml'} has no env.id. Launching the run again rewrites it.")
    try:
        tags = tag_list(chosen.get("tags") or os.environ.get(f"{_HIDDEN}WANDB_TAGS"))
    except ValueError as reason:
        raise UsageError(f"{'wandb.tags' if chosen.get('tags') else 'WANDB_TAGS'}: {reason}.") from None
    notes = chosen.get("notes") or os.environ.get(f"{_HIDDEN}WANDB_NOTES")
    return Description(names.task, names.arm, run.arm, tags, notes or None, _commit(snapshot))
