"""Starting and ending the process that mirrors runs, which is all that a launcher or a worker does.

The process writes only its own files and lines of log.txt, so nothing that befalls it can reach training.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import IO, Any

from ofenet_exp.runs.folder import Config, Run
from ofenet_exp.runs.provenance import import_path
from ofenet_exp.tracking import timeouts
from ofenet_exp.tracking.settings import requested_mode

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
# Tells workers that their launcher mirrors them, so a local sweep pays once for importing wandb.
_SHARED = "OFENET_LAUNCHER_MIRRORS"
# SLURM's KILL may follow its TERM after 10 s.
_HURRIED_SECONDS = 8.0
_LAST_CHANCE_SECONDS = 600.0
Say = Callable[[str], None]


class Mirror:
    """Its orders are a file of two JSON lines: what to mirror, and later the word to finish."""

    def __init__(
        self, config: Config, runs: Sequence[Run], say: Say, ignored_uids: Collection[str] = ()
    ) -> None:
        self._say = say
        self._brief = {
            "parent": os.getpid(),
            "mode": requested_mode(config),
            "tensorboard": config.get("tensorboard", False),
            "runs": [os.path.abspath(run.path) for run in runs],
            "ignored_uids": list(ignored_uids),
        }
        self._process: subprocess.Popen[str] | None = None
        self._relay: threading.Thread | None = None
        self.hurried: Callable[[], object] = lambda: False

    @contextlib.contextmanager
    def following(self, aloud: bool) -> Iterator["Mirror"]:
        """Its messages go to each run's log.txt, and with `aloud` to `say` too."""
        with contextlib.ExitStack() as cleanup:
            if self._brief["mode"] != "disabled" or self._brief["tensorboard"]:
                try:
                    self._orders = cleanup.enter_context(tempfile.TemporaryFile(buffering=0))
                    self._start(aloud)
                    cleanup.callback(self._kill)
                except OSError as error:
                    self._warn(f"could not start ({error})")
            try:
                yield self
            except (Exception, SystemExit) as error:
                self._finish(failure=f"{type(error).__name__}: {error}")
                raise
            self._finish(failure=None)

    def _warn(self, what: str) -> None:
        with contextlib.suppress(OSError):
            self._say(
                f"warning: the mirror {what}. metrics.jsonl is whole, and `ofenet sync` sends it to wandb."
            )

    def _order(self, order: dict[str, Any]) -> None:
        self._orders.write(json.dumps(order).encode() + b"\n")

    def _start(self, aloud: bool) -> None:
        self._order(self._brief)
        # The child inherits the mask and keeps it: it ends when told to, after the last checkpoint.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "ofenet_exp.tracking.follower"],
                stdin=self._orders,
                stdout=subprocess.PIPE if aloud else subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=_environment(),
                text=True,
                errors="replace",
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if aloud:
            self._relay = threading.Thread(target=_relay, args=[self._process.stdout, self._say], daemon=True)
            self._relay.start()

    def _finish(self, failure: str | None) -> None:
        if not self._process:
            return
        with contextlib.suppress(OSError):
            self._order({"failure": failure})
            deadline = time.monotonic() + _LAST_CHANCE_SECONDS
            while self._process.poll() is None and time.monotonic() < deadline:
                if self.hurried():
                    deadline = min(deadline, time.monotonic() + _HURRIED_SECONDS)
                time.sleep(0.02)
        if self._process.poll() != 0:
            self._warn("did not finish")

    def _kill(self) -> None:
        assert self._process
        if self._process.poll() is None:
            timeouts.kill_service(self._process.pid)
            self._process.kill()
            self._process.wait()
        if self._relay:
            self._relay.join(timeout=1)


def _environment() -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name != "WANDB_SERVICE"}
    return {**variables, **import_path(), "OPENBLAS_NUM_THREADS": "1"}


def _relay(messages: IO[str], say: Say) -> None:
    with messages, contextlib.suppress(OSError):
        for line in messages:
            say(line.rstrip())


@contextlib.contextmanager
def for_sweep(
    config: Config, runs: Sequence[Run], say: Say, ignored_uids: Collection[str]
) -> Iterator[Mirror]:
    """Around a launcher whose workers are its own children."""
    with Mirror(config, runs, say, ignored_uids).following(aloud=True) as mirror:
        os.environ[_SHARED] = "1"
        try:
            yield mirror
        finally:
            del os.environ[_SHARED]


def for_run(
    run: Run, stop_reason: Callable[[], object], say: Say
) -> contextlib.AbstractContextManager[object]:
    """Around a session of training."""
    if _SHARED in os.environ:
        return contextlib.nullcontext()
    mirror = Mirror(run.config(), [run], say)
    mirror.hurried = stop_reason
    return mirror.following(aloud=False)
