"""`ofenet prune`."""

import argparse
from pathlib import Path

from ofenet_exp.runs.folder import find_runs
from ofenet_exp.text import counted, size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a sweep's folder, or a run's")


def run(args: argparse.Namespace) -> int:
    runs, freed = find_runs(args.path), []
    for run in runs:
        if run.exists() and (lock := run.lock()):
            with lock:
                if run.recorded_status()["state"] == "finished":
                    freed.append(run.prune())
    print(
        f"Freed {size(sum(freed))} from {counted(len(freed), 'finished run')}, which cannot now be extended."
    )
    if len(freed) < len(runs):
        print(f"Kept the buffers of {counted(len(runs) - len(freed), 'unfinished run')}.")
    return 0
