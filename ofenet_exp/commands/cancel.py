"""`ofenet cancel`."""

import argparse
import contextlib
import os
import signal
import socket
import time
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.launchers.slurm import scheduler, submissions
from ofenet_exp.runs import launchers
from ofenet_exp.runs.folder import ACTIVE, UNFINISHED, Run, find_runs

_WAIT_SECONDS = 90


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, help="a sweep's folder")
    add("--force", action="store_true", help="take the runs from their SLURM jobs even if squeue fails")


def _stop_local_launchers(sweep: Path) -> bool:
    """Whether they have all gone. Each stops its own workers."""
    for launcher in launchers.living(sweep):
        if launcher["host"] == socket.gethostname():
            with contextlib.suppress(ProcessLookupError):
                os.kill(launcher["pid"], signal.SIGTERM)
        else:
            print(f"A launcher of {sweep} runs on {launcher['host']}. Run this command there.")
            return False
    deadline = time.monotonic() + _WAIT_SECONDS
    while launchers.living(sweep) and time.monotonic() < deadline:
        time.sleep(0.1)
    return not launchers.living(sweep)


def _cancel_jobs(sweep: Path) -> str | None:
    """Waits for the jobs to save and leave the queue. Returns what went wrong, if anything did."""
    deadline, trouble, pause = time.monotonic() + _WAIT_SECONDS, "some jobs are still ending", 0.6
    while (queue := submissions.look(sweep)).live:
        if time.monotonic() > deadline:
            return trouble
        # Each time round, since a job may requeue itself just as it is cancelled.
        waiting = [job for job in queue.live if job.state != "COMPLETING"]
        for cluster in {job.cluster for job in waiting}:
            arrays = {job.array for job in waiting if job.cluster == cluster}
            try:
                scheduler.call("scancel", *scheduler.on(cluster), *sorted(arrays))
            except scheduler.SlurmError as error:
                trouble, deadline = str(error), min(deadline, time.monotonic() + 5)
        time.sleep(pause := min(1.5 * pause, 5))
    return queue.error


def _is_submitted(run: Run) -> bool:
    status = run.recorded_status()
    return bool(status.get("slurm")) and status["state"] in UNFINISHED


def _release(run: Run) -> bool:
    """No job that turns up later will train the run."""
    if not (lock := run.lock(wait_s=1)):
        print(f"{run.path} is still being trained.")
        return False
    with lock:
        if _is_submitted(run):
            run.mark("interrupted", "cancelled", slurm=None, phase=None, seconds_left=None)
    return True


def _stop_slurm_jobs(sweep: Path, force: bool) -> bool:
    """Whether they have all gone."""
    if not (sweep / submissions.FOLDER).exists() and not any(map(_is_submitted, find_runs(sweep))):
        return True
    with submissions.turn(sweep, lambda text: print(text, flush=True)):
        runs = [run for run in find_runs(sweep) if _is_submitted(run)]
        submissions.look(sweep, *{run.recorded_status()["slurm"]["submission"] for run in runs})
        if (trouble := _cancel_jobs(sweep)) and runs and not force:
            print(f"Could not stop the jobs of {sweep}: {trouble}. Try again, or add --force.")
            return False
        return not [run for run in runs if not _release(run)]


def _active(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.status()["state"] in ACTIVE]


def run(args: argparse.Namespace) -> int:
    runs = find_runs(args.path)
    sweeps = sorted({run.sweep for run in runs})
    if not sweeps[0].is_relative_to(os.path.abspath(args.path)):
        raise UsageError(f"{args.path} is only part of a sweep. Give the sweep's folder: {sweeps[0]}")
    active = _active(runs)
    stopped = [_stop_local_launchers(sweep) & _stop_slurm_jobs(sweep, args.force) for sweep in sweeps]
    print(f"Stopped {counted(len(active) - len(_active(active)), 'run')}. Launching again continues them.")
    return 0 if all(stopped) else 1
