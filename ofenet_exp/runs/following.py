"""Following runs as they train. It writes nothing, and reads only what is new since the last look."""

import contextlib
import json
import math
import os
from dataclasses import dataclass, field
from pathlib import Path

from ofenet_exp.runs import launchers
from ofenet_exp.runs.folder import ACTIVE, Run, Status, find_runs, stalled_seconds

_EVALUATION = b'"eval/return"'


@dataclass
class Followed:
    status: Status = field(default_factory=dict)
    returns: dict[int, float] = field(default_factory=dict)  # by step
    stamp: tuple[int, int] | None = None  # of status.json
    read: int = 0  # bytes of metrics.jsonl
    last_line: bytes = b""  # of those

    def read_evaluations(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                file.seek(self.read - len(self.last_line))
                if file.read(len(self.last_line)) != self.last_line:  # a resume or a rerun has cut it back
                    self.returns, self.read, self.last_line = {}, file.seek(0), b""
                new = file.read()
        except OSError:
            self.returns, self.read, self.last_line = {}, 0, b""
            return
        if lines := new[: new.rfind(b"\n") + 1].splitlines(keepends=True):
            self.read, self.last_line = self.read + sum(map(len, lines)), lines[-1]
        for line in (line for line in lines if _EVALUATION in line):
            with contextlib.suppress(ValueError, TypeError, KeyError, OverflowError):  # a report names it
                if math.isfinite((row := json.loads(line))["eval/return"]):
                    self.returns[int(row["step"])] = row["eval/return"]


class Follower:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.runs: dict[Run, Followed] = {}

    def look(self) -> None:
        self.runs = {run: self.runs.get(run) or Followed() for run in find_runs(self._path)}
        alive: dict[str, bool] = {}  # by launcher
        for run, followed in self.runs.items():
            stamp, uid = _stamp(run.path / "status.json"), followed.status.get("uid")
            at_rest = followed.status.get("state") not in (None, *ACTIVE, "interrupted")
            if at_rest and stamp == followed.stamp:
                continue
            status = _status(run, alive)
            if status.get("uid") != uid or status["state"] == "damaged":
                followed = self.runs[run] = Followed()
            followed.status, followed.stamp = status, stamp
            if status["state"] != "damaged":
                followed.read_evaluations(run.metrics_path)


def _stamp(path: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        found = os.stat(path)
        return found.st_ino, found.st_mtime_ns
    return None


def _status(run: Run, alive: dict[str, bool]) -> Status:
    """The lock of a run whose launcher lives is never tried, so that the launcher never finds it taken."""
    status = run.recorded_status()
    if status["state"] in ACTIVE and (launcher := status.get("launcher")):
        if launcher not in alive:
            alive[launcher] = launchers.is_alive(run.sweep, launcher)
        if alive[launcher] or (status["state"] == "running" and not stalled_seconds(status)):
            return status
    return run.status()
