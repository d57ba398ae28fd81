"""The process that watches runs' folders and copies what appears there. `mirror` starts and ends it.

When wandb fails, the process replaces itself with a fresh one in the next mode down, since nothing less
is sure to free it of a stuck client.
"""

import contextlib
import dataclasses
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import printable
from ofenet_exp.runs.folder import Run
from ofenet_exp.tracking import timeouts
from ofenet_exp.tracking.description import describe, hide_variables, names_around
from ofenet_exp.tracking.snapshot import Snapshot, claim
from ofenet_exp.tracking.timeouts import RunRefused, WandbFailed, calling_wandb

if TYPE_CHECKING:
    from ofenet_exp.tracking.board import BoardCopy
    from ofenet_exp.tracking.upload import Upload

_POLL_SECONDS = 1.0
# A long record is read less often, which keeps reading it to about 0.3% of a core.
_ROWS_READ_PER_SECOND = 500
_BOARD = "tensorboard"


class Follower:
    """Keeps one run's copies up to date. It holds the run's claim while it has a copy open."""

    def __init__(self, run: Run, mode: str, orders: dict[str, Any], warning: str) -> None:
        self._run, self._mode, self._orders, self._warning = run, mode, orders, warning
        self._claim: BinaryIO | None = None
        self._live: Upload | None = None
        self._board: BoardCopy | None = None
        self._seen: tuple[int, int] | None = None
        self._due = 0.0
        self._said: set[str] = set()
        self.announcements: dict[str, str] = {}  # for the launcher's terminal, once for each topic

    def poll(self, goodbye: dict[str, Any] | None) -> None:
        try:
            written = (self._run.path / "status.json").stat()
        except OSError:
            return
        version = (written.st_ino, written.st_mtime_ns)
        if goodbye is None and time.monotonic() < self._due:
            return
        if version == self._seen and not self._claim:
            return
        try:
            if self._look(goodbye):
                self._seen = version
        except (UsageError, OSError) as error:
            self._seen = version
            self.say(f"warning: this run is not being mirrored: {printable(str(error))}")

    def say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            with contextlib.suppress(OSError), self._run.log_path.open("a") as log:
                print(message, file=log)

    def _announce(self, message: str, topic: str | None = None) -> None:
        self.announcements[topic or message] = printable(message)
        self.say(printable(message))

    def _look(self, goodbye: dict[str, Any] | None) -> bool:
        """False if it is worth another look though nothing changes."""
        status = self._run.recorded_status()
        if status.get("launcher"):  # not in a SLURM job, where this would call squeue each time
            status = self._run.status()
        if status.get("uid") in self._orders["ignored_uids"]:
            return True
        if status["state"] == "running" and goodbye and goodbye["failure"] and self._is_parents(status):
            status = {**status, "state": "failed", "reason": goodbye["failure"]}
        # Nobody watches offline files, so they are written in one piece when a session ends.
        watched = self._mode == "online" or self._orders["tensorboard"] or self._warning
        waiting = status["state"] == "queued" or (status["state"] == "running" and (goodbye or not watched))
        if waiting and not self._claim:
            return True
        snapshot = Snapshot.take(self._run, status)
        if not (snapshot.started or self._claim):
            return True
        self._claim = self._claim or claim(self._run)
        if not self._claim:
            return False
        if self._warning:
            self.say(self._warning)
        self._due = time.monotonic() + len(snapshot.rows) / _ROWS_READ_PER_SECOND
        if self._orders["tensorboard"]:
            self._copy_to_board(snapshot)
        if self._mode != "disabled":
            try:
                self._copy_to_wandb(snapshot)
            except RunRefused as cause:
                # Not even offline files, since the client keeps the id of a run that it failed to open.
                self._mode, self._live = "disabled", None
                self._announce(
                    f"warning: wandb refused {self._run.path} ({cause}). Training is not affected, and "
                    "`ofenet sync` tries again, and names any other run that is refused.",
                    topic=str(cause),
                )
        if not snapshot.running:
            self._claim.close()
            self._claim = None
        return True

    def _is_parents(self, status: dict[str, Any]) -> bool:
        return status.get("pid") == self._orders["parent"]

    def _copy_to_board(self, snapshot: Snapshot) -> None:
        from ofenet_exp.tracking.board import BoardCopy

        if not self._board and snapshot.is_delivered(_BOARD):
            return
        self._board = self._board or BoardCopy()
        self._board.update(snapshot)
        if not snapshot.running:
            self._board.close()
            self._board = None
            snapshot.mark_delivered(_BOARD)

    def _copy_to_wandb(self, snapshot: Snapshot) -> None:
        from ofenet_exp.tracking import wandb_copy

        online = self._mode == "online"
        with calling_wandb():
            destination = wandb_copy.destination(snapshot.config) if online else wandb_copy.OFFLINE
        if not self._live and snapshot.is_delivered(destination):
            return
        if online:
            self._send(snapshot)
        elif not snapshot.running:
            description = describe(snapshot, names_around(self._run))
            with calling_wandb():
                wandb_copy.write_offline(snapshot, description)
        if not snapshot.running:
            snapshot.mark_delivered(destination)

    def _send(self, snapshot: Snapshot) -> None:
        from ofenet_exp.tracking.upload import Listing, Upload

        if not self._live:
            listing, description = Listing(snapshot), describe(snapshot, names_around(self._run))
            # A curve is the runs of one name, so only `ofenet sync`, which sees all seeds, renames an arm.
            kept = {field: name for field in ("task", "arm") if (name := listing.held(field))}
            self._live = Upload(listing, dataclasses.replace(description, **kept), self._run.path)
        with calling_wandb():
            self._live.send(snapshot, close=not snapshot.running)
        self._announce(f"wandb: {self._live.project_url}")
        if self._live.news:
            self._announce(
                f"warning: {self._run.path}: {self._live.news}. `ofenet sync` puts it in the workspace."
            )
        if not snapshot.running:
            self._live = None


def _read_orders() -> list[dict[str, Any]]:
    """Standard input is a file that the parent appends to, and a restart can read again."""
    whole_lines = os.pread(0, os.fstat(0).st_size, 0).split(b"\n")[:-1]
    return [json.loads(line) for line in whole_lines]


def _exit(status: int) -> NoReturn:
    """Without wandb's exit hooks, which would wait for the server and call open runs finished."""
    timeouts.kill_service(os.getpid())
    os._exit(status)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    _exit(1)


def _settle(mode: str) -> str:
    if mode == "disabled":
        return mode
    os.environ["WANDB_SILENT"] = "true"
    hide_variables()
    if mode != "auto":
        os.environ["WANDB_MODE"] = mode
    with calling_wandb():
        from ofenet_exp.tracking.wandb_copy import is_logged_in

        if mode == "auto":
            return "online" if is_logged_in() else "offline"
    return mode


def _restart(mode: str, error: WandbFailed, warning: str) -> NoReturn:
    # SLURM's TERM reaches wandb's service too, and that is no reason to give up on the server.
    if not signal.sigtimedwait([signal.SIGTERM], 0):
        mode, outcome = ("disabled", "is off") if mode == "offline" else ("offline", "is offline")
        warning = (
            f"warning: wandb failed ({error}), and {outcome} from here on. Training is not affected, "
            "and `ofenet sync` sends the rest."
        )
        print(warning, flush=True)
        os.environ.pop("WANDB_INIT_TIMEOUT", None)  # it was meant for the server
    timeouts.kill_service(os.getpid())
    os.environ.pop("WANDB_SERVICE", None)
    os.execv(sys.executable, [sys.executable, "-P", "-m", "ofenet_exp.tracking.follower", mode, warning])


def main() -> NoReturn:
    orders = _read_orders()[0]
    threading.Thread(target=_end_with, args=[orders["parent"]], daemon=True).start()
    mode, warning = sys.argv[1:] or (orders["mode"], "")
    followers = []
    try:
        mode = _settle(mode)
        followers = [Follower(Run(Path(path)), mode, orders, warning) for path in orders["runs"]]
        announced: set[str] = set()
        while True:
            size = os.fstat(0).st_size
            goodbye = next(iter(_read_orders()[1:]), None)
            for follower in followers:
                follower.poll(goodbye)
                for topic, message in follower.announcements.items():
                    if topic not in announced:
                        announced.add(topic)
                        print(message, flush=True)
            if goodbye is not None:
                _exit(0)
            wake = time.monotonic() + _POLL_SECONDS
            while time.monotonic() < wake and os.fstat(0).st_size == size:
                time.sleep(0.05)
    except WandbFailed as error:
        _restart(mode, error, warning)
    except Exception as error:  # standard error is closed, since wandb writes to it
        crash = f"warning: the mirror stopped with {type(error).__name__}: {printable(str(error))}"
        print(crash, flush=True)
        for follower in followers:
            follower.say(crash)
        _exit(1)


if __name__ == "__main__":
    try:
        main()
    finally:
        _exit(1)
