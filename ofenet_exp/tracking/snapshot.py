"""A run as it stands on disk, and receipts for what each mirror has of it."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ofenet_exp.errors import UsageError
from ofenet_exp.runs import locks
from ofenet_exp.runs.files import FORMAT, check_format, write_atomically
from ofenet_exp.runs.folder import Config, Run, Status
from ofenet_exp.runs.identity import arm_label, task_settings
from ofenet_exp.runs.metrics import Row, read_metrics
from ofenet_exp.runs.naming import Arm, name_arms, name_tasks


@dataclass(frozen=True)
class Snapshot:
    run: Run
    config: Config
    status: Status
    rows: list[Row]

    @classmethod
    def take(cls, run: Run, status: Status) -> "Snapshot":
        """The status is read first, so that a run which has ended comes with all its rows."""
        return cls(run, run.config(), status, read_metrics(run.metrics_path))

    @property
    def running(self) -> bool:
        return self.status["state"] == "running"

    @property
    def started(self) -> bool:
        idle = self.status["state"] in ("queued", "interrupted") and not self.rows
        return "uid" in self.status and not idle

    def name(self) -> str:
        """The task, the settings that tell this arm from the sweep's others, and the seed."""
        arms = {
            self.run.arm: Arm(
                self.config["env"]["id"], arm_label(self.config), task=task_settings(self.config)
            )
        }
        for folder in self.run.sweep.glob("*-*"):
            with contextlib.suppress(UsageError, OSError, KeyError, StopIteration):
                status = Run(next(folder.glob("seed*"))).recorded_status()
                arms.setdefault(folder.name, Arm.of_status(status))
        names, tasks = name_arms(dict(sorted(arms.items()))), name_tasks(arms)
        return f"{tasks[self.run.arm]} {names[self.run.arm]} seed={self.run.seed}"

    def is_delivered(self, destination: str) -> bool:
        return read_receipts(self._receipts_path).get(destination) == self._stamp

    def mark_delivered(self, destination: str) -> None:
        write_receipt(self._receipts_path, destination, self._stamp)

    @property
    def _receipts_path(self) -> Path:
        return self.run.path / ".mirrors.json"

    @property
    def _stamp(self) -> list[Any]:
        return [self.status["uid"], self.status["state"], self.status.get("reason"), self.rows[-1:]]


def claim(run: Run) -> BinaryIO | None:
    """The lock that keeps two processes from mirroring one run; None while another has it."""
    return locks.acquire(run.path / ".mirrors.lock")


def read_receipts(path: Path) -> dict[str, Any]:
    """A lost receipt only costs the time to look again, so a damaged file counts as empty."""
    stored = {"format": FORMAT, "receipts": {}}
    with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
        stored.update(json.loads(path.read_bytes()))
    check_format(stored["format"], path)
    return stored["receipts"] if isinstance(stored["receipts"], dict) else {}


def write_receipt(path: Path, destination: str, receipt: Any) -> None:
    stored = {"format": FORMAT, "receipts": {**read_receipts(path), destination: receipt}}
    write_atomically(path, json.dumps(stored, indent=1).encode(), durable=False)
