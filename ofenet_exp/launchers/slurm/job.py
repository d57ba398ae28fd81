"""What one SLURM job runs: workers for its runs, a few at a time. Its script requeues it if any is left."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.launchers import worker
from ofenet_exp.launchers.slurm import scheduler, submissions
from ofenet_exp.launchers.slurm.submissions import Submission
from ofenet_exp.launchers.supervision import WorkerProcess, catching
from ofenet_exp.runs import provenance
from ofenet_exp.runs.folder import UNFINISHED, Run
from ofenet_exp.runs.run_lock import LEASE_SECONDS, RunLock

_POLL_SECONDS = 0.1
_LOCK_SECONDS = LEASE_SECONDS + 60  # it takes a while to free the locks of a node that died
_SUBMITTER_SECONDS = 300
EXIT_REQUEUE = 85
# Given its sweep and its runs, the command, if any, with which a job goes on once they have ended.
Sequel = Callable[[Path, list[Run]], list[str] | None]
CODE_CHANGED = (
    "The code changed after this run was submitted, and its job trained with the changed ofenet-exp. "
    "rerun=all starts it afresh."
)


def _say(text: str) -> None:
    try:
        print(f"[{time.strftime('%F %T')}] {text}", flush=True)
    except OSError:  # srun may have gone, and the runs still have to save
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _last_saved(run: Run) -> int:
    """Changes with each checkpoint, which unlike the step also shows progress in pretraining."""
    return max((path.stat().st_mtime_ns for path in run.checkpoints_path.glob("*.safetensors")), default=0)


class Task:
    def __init__(
        self, submission: Submission, array: str, index: int, signals: list[int], ends_at: float
    ) -> None:
        self._submission, self._array, self._index, self._signals = submission, array, index, signals
        self._record = submission.read()
        if not self._record:
            raise UsageError(f"{submission.path} has no readable submission.json. Launch the sweep again.")
        self._tried: list[Run] = []
        self._workers: list[WorkerProcess] = []
        self._broken = False
        # SLURM warns only once, and the warning is lost if it comes during `setup`.
        self._stop_at = time.monotonic() + ends_at - time.time() - self._record["signal_delay_s"]

    def _runs(self) -> list[Run]:
        """Read afresh, since the submitter adds those for which the cluster took no job."""
        record = self._submission.read() or self._record
        return [Run(self._submission.sweep / path) for path in record["tasks"][self._index]]

    def _must_stop(self) -> bool:
        return bool(self._signals) or time.monotonic() > self._stop_at

    def _states(self, runs: list[Run]) -> dict[Run, str]:
        """Of those that are still this task's: others have been cancelled, resubmitted or set aside."""
        states = {}
        for run in runs:
            status = run.recorded_status()
            owner = status.get("slurm") or {}
            if (owner.get("submission"), owner.get("task")) == (self._submission.name, self._index):
                states[run] = status["state"]
        return states

    def _unfinished(self, runs: list[Run]) -> list[Run]:
        return [run for run, state in self._states(runs).items() if state in UNFINISHED]

    def _waiting(self) -> list[Run]:
        return self._unfinished([run for run in self._runs() if run not in self._tried])

    def _fill(self) -> None:
        for run in self._waiting():
            if len(self._workers) >= self._record.get("at_once", math.inf):
                return
            self._tried.append(run)
            if not (lock := run.lock(_LOCK_SECONDS)):
                _say(f"{run.path} is locked by another process.")
                self._broken = True
            elif self._unfinished([run]) and self._admit(run):
                self._start(run, lock)
            else:
                lock.close()

    def run(self) -> int:
        self._fill()
        interrupted, deadline = self._supervise(), time.monotonic() + _SUBMITTER_SECONDS
        while not self._must_stop():
            submitting = submissions.is_busy(self._submission.sweep) and time.monotonic() < deadline
            if self._waiting():
                self._fill()
                interrupted |= self._supervise()
            elif submitting:
                time.sleep(1)
            else:
                break
        if interrupted or self._waiting():
            return EXIT_REQUEUE
        return int(self._broken or not set(self._states(self._runs()).values()) <= {"finished"})

    def finish(self, sequel: Sequel) -> int:
        """An exit status. If the command is cut short, the job is requeued to run it again."""
        if not (command := sequel(self._submission.sweep, self._runs())):
            return 0
        with subprocess.Popen(command) as process:
            while process.poll() is None and not self._must_stop():
                time.sleep(_POLL_SECONDS)
            process.kill()
        return EXIT_REQUEUE if process.returncode and self._must_stop() else int(process.returncode != 0)

    def _admit(self, run: Run) -> bool:
        """Counts this attempt, and fails a run whose earlier attempts keep saving nothing."""
        owner, saved = run.recorded_status()["slurm"], _last_saved(run)
        stalls = owner["stalls"] + 1 if owner.get("saved") == saved else 0
        if stalls > self._record["max_stalls"]:
            reason = (
                f"its job made no progress in {counted(stalls, 'attempt')} in a row. "
                "Raise launcher.timeout_min, or look for a hang, and launch again"
            )
            run.mark("failed", reason, phase=None, seconds_left=None)
            _say(f"{run.path} failed: {reason}")
            return False
        run.mark("queued", slurm={**owner, "saved": saved, "stalls": stalls})
        if provenance.code_digest() != self._record["code"]:
            run.note(CODE_CHANGED)
            _say(f"warning: {run.path}: {CODE_CHANGED}")
        return True

    def _start(self, run: Run, lock: RunLock) -> None:
        gpus = [gpu for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]
        gpu = min(gpus, key=[process.gpu for process in self._workers].count, default=None)
        if self._record["has_gpus"] is False:
            gpu = ""  # any that can be seen are other jobs'
        try:
            threads = run.config()["threads"]
        except UsageError:
            threads = 1  # the worker records what is wrong with the file
        restarts = os.environ.get("SLURM_RESTART_COUNT", "0")
        where = f"job {self._array}_{self._index} on {os.uname().nodename}, restart {restarts}"
        with run.log_path.open("a") as log:
            print(f"SLURM {where}, GPU {gpu or 'none'}", file=log)
        expected = ["--expect-gpu"] if self._record["has_gpus"] else []
        self._workers.append(WorkerProcess(run, lock, threads, gpu, *expected))
        _say(f"Started {run.path} in {where}.")

    def _supervise(self) -> bool:
        """Returns once every worker has ended: whether any was interrupted."""
        interrupted, kill_at = False, math.inf
        while self._workers:
            time.sleep(_POLL_SECONDS)
            if self._must_stop() and kill_at == math.inf:
                ending = any(number != worker.TIME_WARNING for number in self._signals)
                _say(f"{'Told to stop' if ending else 'The time limit is near'}: saving the runs.")
                lead = self._record["signal_delay_s"]
                kill_at = time.monotonic() + max(lead / 2, lead - 30)  # leaves time to requeue
                for process in self._workers:
                    process.process.terminate()
            for process in list(self._workers):
                if process.has_ended():
                    self._workers.remove(process)
                    # SLURM signals a simulator's own processes too, which a run sees as a crash.
                    status = process.conclude(self._must_stop(), forgive=bool(self._signals))
                    interrupted |= status["state"] == "interrupted"
                    self._broken |= status["state"] == "failed"
                    cause = f": {status['reason']}" if status.get("reason") else "."
                    _say(f"{process.run.path} {status['state']} at step {status['step']}{cause}")
                    if not self._must_stop():
                        self._fill()
                elif time.monotonic() > kill_at:
                    process.kill()
        return interrupted


def main(sequel: Sequel) -> int:
    """The arguments are the submission's folder, the job, its time left, and when that was asked."""
    submission = Submission(Path(sys.argv[1]))
    with catching((*worker.STOP_SIGNALS, worker.TIME_WARNING)) as signals:
        try:
            (array, index), left = sys.argv[2].split("_"), scheduler.seconds(sys.argv[3])
            ends_at = math.inf if left is None else int(sys.argv[4]) + left
            task = Task(submission, array, int(index), signals, ends_at)
            return status if (status := task.run()) == EXIT_REQUEUE else task.finish(sequel) or status
        except UsageError as error:
            _say(f"error: {error}")
            return 1
