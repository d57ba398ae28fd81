"""`ofenet cancel`."""

import argparse
import contextlib
import os
import signal
import socket
import time
from pathlib import Path

from ofenet_exp.errors import UsageError
from ofenet_exp.runs import launchers
from ofenet_exp.runs.folder import Run, find_runs
from ofenet_exp.text import counted

_PATIENCE_SECONDS = 90


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a sweep's folder")


def _stop_local_launchers(sweep: Path) -> bool:
    """Whether they have all gone. Each stops its own workers."""
    for launcher in launchers.living(sweep):
        if launcher["host"] == socket.gethostname():
            with contextlib.suppress(ProcessLookupError):
                os.kill(launcher["pid"], signal.SIGTERM)
        else:
            print(f"A launcher of {sweep} runs on {launcher['host']}. Run this command there.")
            return False
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while launchers.living(sweep) and time.monotonic() < deadline:
        time.sleep(0.1)
    return not launchers.living(sweep)


def _active(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.status()["state"] in ("queued", "running")]


def run(args: argparse.Namespace) -> int:
    runs = find_runs(args.path)
    sweeps = sorted({run.sweep for run in runs})
    if not sweeps[0].is_relative_to(os.path.abspath(args.path)):
        raise UsageError(f"{args.path} is only part of a sweep. Give the sweep's folder: {sweeps[0]}")
    active = _active(runs)
    stopped = [_stop_local_launchers(sweep) for sweep in sweeps]
    print(f"Stopped {counted(len(active) - len(_active(active)), 'run')}. Launching again continues them.")
    return 0 if all(stopped) else 1
