"""A sweep's SLURM job arrays, each with a folder `<sweep>/_slurm/<job name>/`, and the runs that they hold.

A run's status names the one submission and task that may train it. Jobs are found by their unique name,
which is on disk before `sbatch` is called: an id would be lost with a killed submitter, and ids are reused.
"""

import contextlib
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.launchers.slurm import scheduler
from ofenet_exp.runs import locks
from ofenet_exp.runs.files import FORMAT, check_format, write_atomically

FOLDER = "_slurm"
UNKNOWN, VANISHED = "UNKNOWN", "VANISHED"
# An old answer errs on the safe side, since a job that has gone stays gone.
_FRESH_SECONDS, _LONGEST_FRESH_SECONDS = 5.0, 60.0
_TURN_SECONDS = 600


@dataclass(frozen=True)
class Submission:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def sweep(self) -> Path:
        return self.path.parent.parent

    @property
    def lock_path(self) -> Path:
        """Held from before the first run is marked until `sbatch` has returned."""
        return self.path / ".lock"

    def log_path(self, job: str) -> Path:
        return self.path / ("jobs.log" if self.shares_one_log else f"{job}.log")

    @property
    def shares_one_log(self) -> bool:
        """SLURM fills in no job id where the path has a backslash."""
        return "\\" in str(self.path)

    def read(self) -> dict[str, Any]:
        """Empty if the record is missing or damaged: the folder's name is enough to find the jobs."""
        path = self.path / "submission.json"
        try:
            record = json.loads(path.read_bytes())
            found = record["format"]
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError):
            return {}
        check_format(found, path)
        return record

    def write(self, **fields: Any) -> None:
        record = {"format": FORMAT, **self.read(), **fields}
        write_atomically(self.path / "submission.json", json.dumps(record, indent=1).encode() + b"\n")


@contextlib.contextmanager
def turn(sweep: Path, say: Callable[[str], None]) -> Iterator[BinaryIO]:
    """One process at a time submits or cancels a sweep's jobs."""
    path = sweep / FOLDER / ".lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    if not (lock := locks.acquire(path, wait_s=1)):
        say("Waiting for another command that is submitting or cancelling this sweep.")
        lock = locks.acquire(path, wait_s=_TURN_SECONDS)
    if not lock:
        raise UsageError(f"Another command has held {path} for {_TURN_SECONDS} s. End it, and try again.")
    with lock:
        yield lock


def is_busy(sweep: Path) -> bool:
    """Whether some process has its `turn`."""
    return locks.is_held(sweep / FOLDER / ".lock")


class Queue:
    """A sweep's jobs at one moment, from one `squeue` for each cluster. `error` says why one failed."""

    def __init__(self, sweep: Path, names: set[str]) -> None:
        self._sweep = sweep
        self.names = names | {path.name for path in (sweep / FOLDER).glob("[!.]*")}
        # Before asking, so that no submission falls between the two looks.
        self._submitting = {name for name in self.names if locks.is_held(self._submission(name).lock_path)}
        self._records = {name: self._submission(name).read() for name in self.names}
        self._copied = {name for name, record in self._records.items() if self._is_copied(record)}
        self._errors: dict[str, str] = {}
        jobs = self._ask({name: self._records[name].get("cluster") for name in self.names - self._copied})
        # On a file system that two clusters share, the other's jobs have not vanished.
        unseen = self.names - self._copied - self._errors.keys() - {job.name for job in jobs}
        records = {name: self._records[name] for name in unseen if not self._records[name].get("cluster")}
        if homes := {name: record["home"] for name, record in records.items() if record.get("home")}:
            here = scheduler.local_cluster()
            jobs += self._ask({name: home for name, home in homes.items() if home != here})
        self._jobs = {(job.name, job.task): job for job in sorted(jobs, key=lambda job: not job.ended)}
        self.live = [job for job in jobs if not job.ended]
        self.taken_at = time.monotonic()

    def _ask(self, clusters: dict[str, str | None]) -> list[scheduler.Job]:
        places, jobs = defaultdict(list), []
        for name, cluster in sorted(clusters.items()):
            places[self._records[name].get("user"), cluster].append(name)
        for place, names in places.items():
            try:
                jobs += scheduler.jobs_named(names, *place)
            except scheduler.SlurmError as error:
                self._errors |= dict.fromkeys(names, str(error))
        return jobs

    @property
    def error(self) -> str | None:
        return next(iter(self._errors.values()), None)

    def _submission(self, name: str) -> Submission:
        return Submission(self._sweep / FOLDER / name)

    def _is_copied(self, record: dict[str, Any]) -> bool:
        """The jobs named in a copy of a sweep belong to the original."""
        try:
            return not self._sweep.samefile(record["sweep"])
        except (OSError, KeyError):
            return False

    def join(self, status: dict[str, Any]) -> dict[str, Any]:
        """An unfinished run's recorded status, corrected by what has become of its job."""
        name, task = status["slurm"]["submission"], status["slurm"]["task"]
        job = self._jobs.get((name, task))
        array = job.array if job else self._records[name].get("array")
        status = {**status, "job": None, "job_state": job.state if job else VANISHED}
        if array:
            status["job"] = f"{array}_{task}"
            status["job_log"] = str(self._submission(name).log_path(status["job"]))
        waiting = {**status, "state": "queued"}
        as_recorded = waiting if status["state"] == "interrupted" else status
        if name in self._copied:
            gone = "its job trains the sweep that this one was copied from"
        elif name in self._errors:
            return {**as_recorded, "job_state": UNKNOWN, "job_reason": self._errors[name]}
        elif job and job.state in ("RUNNING", "COMPLETING"):
            return as_recorded
        elif job and not job.ended:
            return {**waiting, "job_reason": None if job.reason == "None" else job.reason}
        elif job:
            gone = f"its job {job.id} ended as {job.state}"
        elif name in self._submitting:
            return {**as_recorded, "job_state": "SUBMITTING"}
        elif array:
            gone = f"its job {status['job']} vanished from the queue"
        else:
            gone = "its submission was cut short"
        return {**status, "state": "interrupted", "reason": gone}


_latest: dict[Path, Queue] = {}
_watched_since: dict[Path, float] = {}


def look(sweep: Path, *names: str) -> Queue:
    """Asks SLURM now, about the sweep's submissions and these. Later calls of `join` share the answer."""
    known = _latest[sweep].names if sweep in _latest else set()
    _watched_since.setdefault(sweep, time.monotonic())
    _latest[sweep] = Queue(sweep, known.union(names))
    return _latest[sweep]


def may_have_jobs(sweep: Path) -> bool:
    return (sweep / FOLDER).exists() and bool((queue := look(sweep)).live or queue.error)


def _is_stale(sweep: Path, queue: Queue) -> bool:
    """The longer a sweep is watched, the less often the cluster's controller is asked."""
    fresh = min(_FRESH_SECONDS + (queue.taken_at - _watched_since[sweep]) / 10, _LONGEST_FRESH_SECONDS)
    return time.monotonic() - queue.taken_at > fresh


def join(sweep: Path, status: dict[str, Any]) -> dict[str, Any]:
    name, queue = status["slurm"]["submission"], _latest.get(sweep)
    if not queue or name not in queue.names or _is_stale(sweep, queue):
        queue = look(sweep, name)
    return queue.join(status)
