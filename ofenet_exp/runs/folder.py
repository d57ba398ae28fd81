"""One run's folder, `<sweep>/<arm>/seed<k>/`, and how to find such folders."""

import itertools
import json
import os
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

import yaml

from ofenet_exp.errors import UsageError
from ofenet_exp.runs import launchers, locks, submissions
from ofenet_exp.runs.files import FORMAT, check_format, write_atomically

Config = dict[str, Any]
Status = dict[str, Any]
State = Literal["queued", "running", "interrupted", "finished", "failed", "diverged"]

ACTIVE = ("queued", "running")
UNFINISHED = (*ACTIVE, "interrupted")
SET_ASIDE = "_set_aside"
STALL_SECONDS = 30
_SEED_FOLDER = re.compile(r"seed(\d+)")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


@dataclass(frozen=True)
class Run:
    """Anyone may read a run. Only the holder of its lock writes to it."""

    path: Path

    @property
    def sweep(self) -> Path:
        return self.path.parent.parent

    @property
    def arm(self) -> str:
        """The name of the folder that this run shares with its other seeds."""
        return self.path.parent.name

    @property
    def seed(self) -> int:
        match = _SEED_FOLDER.fullmatch(self.path.name)
        return int(match[1]) if match else self.config()["seed"]

    @property
    def log_path(self) -> Path:
        return self.path / "log.txt"

    @property
    def metrics_path(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def policy_path(self) -> Path:
        return self.path / "policy.safetensors"

    @property
    def checkpoints_path(self) -> Path:
        return self.path / "checkpoints"

    @property
    def replay_path(self) -> Path:
        return self.checkpoints_path / "replay"

    def exists(self) -> bool:
        return (self.path / "config.yaml").is_file()

    def config(self) -> Config:
        path = self.path / "config.yaml"
        try:
            config = yaml.load(path.read_bytes(), _Loader)
        except (OSError, yaml.YAMLError) as error:
            raise UsageError(f"Cannot read {path}: {error}. Launching the run again rewrites it.") from error
        if not isinstance(config, dict) or "format" not in config:
            raise UsageError(f"{path} is not a run's config. Launching the run again rewrites it.")
        check_format(config.pop("format"), path)
        return config

    def freeze(self, config: Config) -> None:
        text = yaml.dump({"format": FORMAT, **config}, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
        write_atomically(self.path / "config.yaml", text.encode(), durable=False)

    def recorded_status(self) -> Status:
        """status.json as it was written, whether or not its writer still lives."""
        path = self.path / "status.json"
        try:
            status = json.loads(path.read_bytes())
            status["state"], status["step"]
        except FileNotFoundError:
            return {"format": FORMAT, "state": "interrupted", "step": 0, "reason": "it has not started"}
        except (ValueError, TypeError, KeyError):
            return {"format": FORMAT, "state": "interrupted", "step": 0, "reason": "status.json is damaged"}
        check_format(status.get("format"), path)
        return status

    def status(self) -> Status:
        """The status as it is now: a run whose worker, launcher or SLURM job has gone is `interrupted`."""
        status = self.recorded_status()
        launcher = status.get("launcher")
        if status.get("slurm") and status["state"] in UNFINISHED:
            now = submissions.join(self.sweep, status)
        elif status["state"] not in ACTIVE or not launcher:
            return status
        elif self.is_locked() or (status["state"] == "queued" and launchers.is_alive(self.sweep, launcher)):
            now = status
        else:
            now = {**status, "state": "interrupted", "reason": "its launcher went away"}
        if now["state"] == "interrupted" and self.recorded_status() != status:
            return self.status()  # it ended, or was taken up again, between the two looks
        return now

    def update(self, *, durable: bool = False, **fields: Any) -> None:
        status = {**self.recorded_status(), **fields, "format": FORMAT, "updated": round(time.time(), 3)}
        text = json.dumps(status, indent=1, allow_nan=False) + "\n"
        write_atomically(self.path / "status.json", text.encode(), durable=durable)

    def mark(self, state: State, reason: str | None = None, **fields: Any) -> None:
        self.update(state=state, reason=reason, durable=state in ("finished", "diverged"), **fields)

    def note(self, text: str) -> None:
        """Record something that a reader of the results should know."""
        notes = self.recorded_status().get("notes", [])
        if text not in notes:
            self.update(notes=[*notes, text])

    def lock(self, wait_s: float = 0.0) -> BinaryIO | None:
        self.path.mkdir(parents=True, exist_ok=True)
        return locks.acquire(self.path / ".lock", wait_s)

    def lock_if_idle(self, wait_s: float = 1.0) -> BinaryIO | None:
        """The lock, unless a launcher or a SLURM job has the run queued or running."""
        while True:
            before = self.recorded_status()
            if self.status()["state"] in ACTIVE or not (lock := self.lock(wait_s)):
                return None
            if self.recorded_status() == before:
                return lock
            lock.close()

    def is_locked(self) -> bool:
        return locks.is_held(self.path / ".lock")

    def set_aside(self) -> Path:
        """Move the folder to where launches and reports do not look."""
        shelf = self.sweep / SET_ASIDE / self.arm
        shelf.mkdir(parents=True, exist_ok=True)
        places = (shelf / f"{self.path.name}-{attempt}" for attempt in itertools.count(1))
        return self.path.rename(next(place for place in places if not place.exists()))

    def prune(self) -> int:
        """Delete the stored replay buffer; returns the bytes freed."""
        freed = sum(file.stat().st_size for file in self.replay_path.glob("*"))
        self.update(pruned=True, durable=True)
        if self.replay_path.exists():
            shutil.rmtree(self.replay_path)
        return freed


def stalled_seconds(status: Status) -> float | None:
    """A worker rewrites its status between steps, every ten seconds at least."""
    silent = time.time() - status.get("updated", time.time())
    return round(silent) if status["state"] == "running" and silent > STALL_SECONDS else None


def find_runs(path: Path) -> list[Run]:
    """The runs at or below a path (a run, an arm, a sweep or a root), by arm and then by seed."""
    if not path.is_dir():
        raise UsageError(f"{path} is not a folder. Give a sweep's folder, such as multirun/default.")
    path = Path(os.path.abspath(path))
    if (path / "status.json").is_file() and Run(path).exists():
        return [Run(path)]
    runs = []
    for parent, folders, _ in os.walk(path):
        seeds = {name for name in folders if _SEED_FOLDER.fullmatch(name)}
        found = [run for name in seeds if (run := Run(Path(parent, name))).exists()]
        runs += sorted(found, key=lambda run: run.seed)
        skipped = {SET_ASIDE, submissions.FOLDER, *(run.path.name for run in found)}
        folders[:] = sorted(name for name in folders if name not in skipped and not name.startswith("."))
    if not runs:
        raise UsageError(f"There are no runs in {path}. Give a sweep's folder, such as multirun/default.")
    return runs
