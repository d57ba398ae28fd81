"""SLURM's commands, and what its queue holds. Nothing here needs `sacct`."""

import contextlib
import os
import re
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

_QUERY_SECONDS = 20.0
# Every other state, one that a later SLURM adds included, may still lead to training.
_ENDED = frozenset(
    {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"}
    | {"PREEMPTED", "TIMEOUT"}
)


class SlurmError(Exception):
    """A command is missing, failed, or did not answer."""


def call(*command: str, timeout: float = _QUERY_SECONDS, **options: Any) -> str:
    # A user's default filters would hide jobs.
    unfiltered = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SINFO_", "SCANCEL_"))}
    options = {"env": unfiltered, "input": "", **options}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="surrogateescape", timeout=timeout, **options
        )
    except FileNotFoundError:
        raise SlurmError(f"{command[0]} is not on the PATH") from None
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} did not answer in {timeout:.0f} s") from None
    except OSError as error:
        raise SlurmError(f"{command[0]} could not be started: {error.strerror}") from None
    if done.returncode:
        said = "; ".join(done.stderr.strip().splitlines()) or f"exit status {done.returncode}"
        raise SlurmError(f"{command[0]} failed: {said}")
    return done.stdout


@dataclass(frozen=True)
class Job:
    """One task of a job array."""

    name: str
    array: str
    task: int
    state: str
    reason: str
    time_left: str
    cluster: str | None = None  # where it is not this machine's

    @property
    def id(self) -> str:
        return f"{self.array}_{self.task}"

    @property
    def ended(self) -> bool:
        return self.state in _ENDED

    @property
    def seconds_left(self) -> int | None:
        return seconds(self.time_left)


def seconds(duration: str) -> int | None:
    """Of `[days-][hours:]minutes:seconds`; None for a word such as UNLIMITED."""
    days, _, clock = duration.rpartition("-")
    try:
        parts = [int(part) for part in reversed(clock.split(":"))]
        return int(days or 0) * 86400 + sum(part * 60**place for place, part in enumerate(parts))
    except ValueError:
        return None


def on(cluster: str | None) -> list[str]:
    """The option that sends a command to that cluster. It needs accounting, so the local one goes unnamed."""
    return [f"--clusters={cluster}"] if cluster else []


def local_cluster() -> str | None:
    with contextlib.suppress(SlurmError):
        if match := re.search(r"^ClusterName\s*=\s*(\S+)", call("scontrol", "show", "config"), re.MULTILINE):
            return match[1]
    return None


def _squeue(*selection: str, cluster: str | None = None) -> list[Job]:
    flags = ("--noheader", "--all", "--array", "--states=all", "--format=%j|%F|%K|%T|%L|%r")
    jobs = []
    for line in call("squeue", *flags, *selection, *on(cluster)).splitlines():
        if len(fields := line.strip().split("|", 5)) == 6:
            name, array, tasks, state, time_left, reason = fields
            jobs += [Job(name, array, task, state, reason, time_left, cluster) for task in _indices(tasks)]
    return jobs


def _indices(tasks: str) -> Sequence[int]:
    """`3`, or `0-2,5%4` for tasks that were cancelled before they started."""
    spans = [span.partition("-") for span in tasks.partition("%")[0].split(",")]
    return [
        index
        for first, _, last in spans
        if first.isdigit() and (last or first).isdigit()
        for index in range(int(first), int(last or first) + 1)
    ]


def jobs_named(names: Collection[str], user: int | None, cluster: str | None) -> list[Job]:
    """Includes those that ended in the last few minutes. Without the user, squeue fetches everybody's."""
    return _squeue(f"--name={','.join(names)}", *[f"--user={user}"] * (user is not None), cluster=cluster)
