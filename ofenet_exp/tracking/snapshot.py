"""A run as it stands on disk, and receipts for what each mirror has of it."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs import locks
from ofenet_exp.runs.files import FORMAT, check_format, write_atomically
from ofenet_exp.runs.folder import ACTIVE, Config, Run, Status
from ofenet_exp.runs.metrics import Row, read_metrics


@dataclass(frozen=True)
class Snapshot:
    run: Run
    config: Config
    status: Status
    rows: list[Row]

    @classmethod
    def take(cls, run: Run, status: Status) -> "Snapshot":
        """The status is read first, so that a run which has ended comes with all its rows."""
        if status["state"] == "damaged":
            raise UsageError(f"{run.path} is damaged: {status['reason']}.")
        damage = status["state"] not in ACTIVE and run.damage(status, thorough=True)
        if damage and run.recorded_status().get("updated") == status.get("updated"):
            raise UsageError(f"{run.path} is damaged: {damage}.")
        return cls(run, run.settings(), status, read_metrics(run.metrics_path))

    @property
    def running(self) -> bool:
        return self.status["state"] == "running"

    @property
    def started(self) -> bool:
        idle = self.status["state"] in ("queued", "interrupted") and not self.rows
        return "uid" in self.status and not idle

    def receipt(self, key: str) -> Any:
        return read_receipts(self._receipts_path).get(key)

    def keep_receipts(self, receipts: dict[str, Any]) -> None:
        write_receipts(self._receipts_path, receipts)

    def is_delivered(self, destination: str) -> bool:
        return self.receipt(destination) == self._stamp

    def mark_delivered(self, destination: str) -> None:
        self.keep_receipts({destination: self._stamp})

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


def write_receipts(path: Path, receipts: dict[str, Any]) -> None:
    stored = {"format": FORMAT, "receipts": {**read_receipts(path), **receipts}}
    write_atomically(path, json.dumps(stored, indent=1).encode(), durable=False)
