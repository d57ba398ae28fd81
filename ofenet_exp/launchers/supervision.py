"""Starting worker processes and seeing them end, for the local pool and for a SLURM job alike."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType
from typing import Literal

from ofenet_exp.basics.text import duration
from ofenet_exp.launchers import worker
from ofenet_exp.runs.folder import Run, Status, stalled_seconds
from ofenet_exp.runs.run_lock import RunLock


@contextlib.contextmanager
def catching(numbers: Iterable[signal.Signals]) -> Iterator[list[int]]:
    """Yields a list to which each of these signals is added as it arrives."""
    caught: list[int] = []

    def remember(number: int, frame: FrameType | None) -> None:
        caught.append(number)

    before = {number: signal.getsignal(number) for number in numbers}
    for number, handler in before.items():
        if number != signal.SIGHUP or handler != signal.SIG_IGN:  # respect nohup
            signal.signal(number, remember)
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class WorkerProcess:
    """Takes over the run's lock, and holds it until `conclude`."""

    def __init__(
        self,
        run: Run,
        lock: RunLock,
        threads: int,
        gpu: str | None,
        *options: str,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self.run, self.gpu, self._lock, self._killed = run, gpu, lock, False
        variables = {**os.environ, **worker.environment(threads), **(variables or {})}
        if gpu is not None:
            variables["CUDA_VISIBLE_DEVICES"] = gpu
        # The worker inherits this mask, so a signal waits until it can be handled.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (*worker.STOP_SIGNALS, worker.TIME_WARNING))
        try:
            with run.log_path.open("ab") as log:
                self.process = subprocess.Popen(
                    worker.command(run, "--lock", str(lock.fileno()), *options),
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=variables,
                    pass_fds=[lock.fileno()],
                )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def kill(self) -> None:
        self._killed = True
        self.process.kill()

    def conclude(self, was_stopped: bool, forgive: bool = False) -> Status:
        """How the run ended, recorded here if the worker could not. `forgive` makes a failure resumable."""
        with self._lock, self.process:
            status = self.run.recorded_status()
            if not self._lock.is_ours():
                return {**status, "state": "interrupted", "reason": "another node has taken it over"}
            if status["state"] in ("queued", "running"):
                reason = (
                    "it was killed before it had saved"
                    if self._killed
                    else _cause_of_death(self.process.returncode)
                )
                if stalled := stalled_seconds(status):
                    reason += (
                        f", after it had stalled for {duration(stalled)}; the stack in its log shows where"
                    )
            elif forgive and status["state"] == "failed":
                reason = status["reason"]
            else:
                return status
            state: Literal["interrupted", "failed"] = "interrupted" if was_stopped else "failed"
            with contextlib.suppress(OSError):
                self.run.mark(state, reason, phase=None, seconds_left=None)
            return {**status, "state": state, "reason": reason}


def _cause_of_death(exit_status: int) -> str:
    if exit_status == worker.EXIT_DISK_FULL:
        return worker.DISK_FULL
    if exit_status >= 0:
        return f"its process exited with status {exit_status}"
    hint = " (by a user, or by the kernel for lack of memory)" if exit_status == -signal.SIGKILL else ""
    return f"its process was killed by {signal.Signals(-exit_status).name}{hint}"
