"""One run's folder, `<sweep>/<arm>/seed<k>/`, and how to find such folders."""

import itertools
import json
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.launchers.slurm import submissions
from ofenet_exp.runs import integrity, launchers, older_runs, run_lock
from ofenet_exp.runs.edits import Edits
from ofenet_exp.runs.files import FORMAT, check_format, write_atomically
from ofenet_exp.runs.integrity import SEED_FOLDER, State
from ofenet_exp.runs.run_lock import RunLock

Config = dict[str, Any]
Status = dict[str, Any]

ACTIVE = ("queued", "running")
UNFINISHED = (*ACTIVE, "interrupted")
SET_ASIDE = "_set_aside"
STALL_SECONDS = 30
_BAD_STATUS = "status.json is damaged"
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


@dataclass(frozen=True)
class Damage:
    cause: str
    mendable: bool  # from the settings of a launch, and the checkpoints
    remedy: str = ""  # where it is not the usual one

    def __str__(self) -> str:
        usual = "Launching it again mends it" if self.mendable else "Restore it, or launch with rerun=damaged"
        return f"{self.cause}. {self.remedy or usual}"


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
        match = SEED_FOLDER.fullmatch(self.path.name)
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
        return os.path.isfile(self.path / "config.yaml") or os.path.isfile(self.path / "status.json")

    def config(self) -> Config:
        path = self.path / "config.yaml"
        try:
            config = yaml.load(content := path.read_bytes(), _Loader)
        except (OSError, yaml.YAMLError) as error:
            raise UsageError(f"Cannot read {path}: {error}. Launching the run again rewrites it.") from error
        if not isinstance(config, dict) or "format" not in config:
            raise UsageError(f"{path} is not a run's config. Launching the run again rewrites it.")
        check_format(config.pop("format"), path)
        if not integrity.config_is_whole(content):
            raise UsageError(f"{path} was edited or cut short. Launching the run again rewrites it.")
        return older_runs.completed(config)

    def settings(self) -> Config:
        """Its config, with the settings that a user's class has gained since in harmless edits."""
        return older_runs.with_added(self.config(), Edits.read(self.path.parent).added)

    def freeze(self, config: Config) -> None:
        text = yaml.dump({"format": FORMAT, **config}, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
        write_atomically(self.path / "config.yaml", integrity.sealed_config(text.encode()), durable=False)

    def recorded_status(self) -> Status:
        """status.json as it was written, whether or not its writer still lives."""
        path = self.path / "status.json"
        try:
            fault = integrity.status_fault(status := json.loads(path.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return {"format": FORMAT, "state": "interrupted", "step": 0, "reason": "it has not started"}
        except (ValueError, OSError) as error:
            status, fault = None, getattr(error, "strerror", None) or "it is not JSON"
        if fault:
            return {"format": FORMAT, "state": "interrupted", "step": 0, "reason": f"{_BAD_STATUS}: {fault}"}
        check_format(status.get("format"), path)
        return status

    def broken_link(self) -> Damage | None:
        for link in (self.path.parent, self.path):
            if link.is_symlink() and not link.exists():
                cause = f"{link} is a link to {os.readlink(link)}, which is missing"
                return Damage(cause, mendable=False, remedy="Restore what it names, or delete the link")
        return None

    def damage(self, status: Status, thorough: bool = False) -> Damage | None:
        """What is wrong with the files of a run that nobody is training."""
        if broken := self.broken_link():
            return broken
        try:
            config = (self.path / "config.yaml").read_bytes()
        except OSError:
            config = b""
        whole = integrity.config_is_whole(config)
        fault = integrity.foreign(self.path, status, config if whole else b"")
        if fault := fault or integrity.metrics_fault(self.metrics_path, status, thorough):
            return Damage(fault, mendable=False)
        if (status.get("reason") or "").startswith(_BAD_STATUS):
            return Damage(status["reason"], mendable=True)
        return None if whole else Damage("config.yaml is missing, edited or cut short", mendable=True)

    def status(self, thorough: bool = False) -> Status:
        """As it is now, which may be `damaged`. `thorough` reads all the metrics to see."""
        status = self._live_status()
        if status["state"] in ACTIVE or not (damage := self.damage(status, thorough)):
            return status
        if self.recorded_status().get("updated") != status.get("updated"):
            return self.status(thorough)  # it was taken up again between the two looks
        return {**status, "state": "damaged", "reason": str(damage), "return": None}

    def _live_status(self) -> Status:
        """A run whose worker, launcher or SLURM job has gone is `interrupted`."""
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
            return self._live_status()  # it ended, or was taken up again, between the two looks
        return now

    def update(self, *, durable: bool = False, **fields: Any) -> None:
        status = {**self.recorded_status(), **fields, "format": FORMAT, "updated": round(time.time(), 3)}
        status = json.loads(json.dumps(status, allow_nan=False))  # as it will be read
        text = json.dumps({**status, "checksum": integrity.status_checksum(status)}, indent=1) + "\n"
        write_atomically(self.path / "status.json", text.encode(), durable=durable)

    def mark(self, state: State, reason: str | None = None, **fields: Any) -> None:
        self.update(state=state, reason=reason, durable=state in ("finished", "diverged"), **fields)

    def note(self, text: str) -> None:
        """Record something that a reader of the results should know."""
        notes = self.recorded_status().get("notes", [])
        if text not in notes:
            self.update(notes=[*notes, text])

    def lock(self, wait_s: float = 0.0) -> RunLock | None:
        self.path.mkdir(parents=True, exist_ok=True)
        return RunLock.acquire(self.path, wait_s)

    def lock_if_idle(self, wait_s: float = 1.0) -> RunLock | None:
        """The lock, unless a launcher or a SLURM job has the run queued or running."""
        while True:
            before = self.recorded_status()
            if self._live_status()["state"] in ACTIVE or not (lock := self.lock(wait_s)):
                return None
            if self.recorded_status() == before:
                return lock
            lock.close()

    def is_locked(self) -> bool:
        return run_lock.is_held(self.path)

    def set_aside(self) -> Path:
        """Move the folder to where launches and reports do not look."""
        shelf = self.sweep / SET_ASIDE / self.arm
        shelf.mkdir(parents=True, exist_ok=True)
        places = (shelf / f"{self.path.name}-{attempt}" for attempt in itertools.count(1))
        return self.path.rename(next(place for place in places if not place.exists()))

    def prune(self) -> int:
        """Delete the stored replay buffer; returns the bytes freed."""
        freed = sum(file.stat().st_size for file in self.replay_path.glob("*"))
        if self.replay_path.exists():
            shutil.rmtree(self.replay_path.resolve())
        self.update(pruned=True, durable=True)  # only now is there room, on a full disk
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
    if all((path / name).is_file() for name in ("status.json", "config.yaml")) or _is_run(path):
        return [Run(path)]
    runs, seen = [], {os.path.realpath(folder) for folder in (path, *path.parents)}
    for parent, folders, files in os.walk(path, followlinks=True):
        found = [Run(Path(parent, name)) for name in folders if _is_run(Path(parent, name))]
        for link in (Path(parent, name) for name in files if os.path.islink(Path(parent, name))):
            if not link.exists() and (SEED_FOLDER.fullmatch(link.name) or integrity.hash_in(link.name)):
                found.append(Run(link if SEED_FOLDER.fullmatch(link.name) else link / "seed0"))
        runs += sorted(found, key=lambda run: run.seed)
        skipped = {SET_ASIDE, submissions.FOLDER, *(run.path.name for run in found)}
        inner = [name for name in folders if name not in skipped and not name.startswith(".")]
        folders.clear()
        # A folder counts once, and under its own name rather than a link's.
        for name in sorted(inner, key=lambda name: os.path.islink(Path(parent, name))):
            if (real := os.path.realpath(Path(parent, name))) not in seen:
                seen.add(real)
                folders.append(name)
        folders.sort()
    if not runs:
        raise UsageError(f"There are no runs in {path}. Give a sweep's folder, such as multirun/default.")
    return runs


def _is_run(path: Path) -> bool:
    return bool(SEED_FOLDER.fullmatch(path.name)) and Run(path).exists()
