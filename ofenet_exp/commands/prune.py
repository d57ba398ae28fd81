"""`ofenet prune`."""

import argparse
from pathlib import Path

from ofenet_exp.basics.text import counted, size
from ofenet_exp.runs.folder import Run, find_runs
from ofenet_exp.runs.search_record import results_among


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a sweep's folder, or a run's")


def run(args: argparse.Namespace) -> int:
    runs, freed = find_runs(args.path), []
    undecided = {
        Run(sweep / place)
        for sweep, search in results_among(runs)[1].items()
        for trial in search.trials
        if trial.state in ("unfinished", "failed") or (trial.state == "stopped" and search.winner is None)
        for place in trial.runs
    }
    for run in runs:
        if run not in undecided and run.exists() and (lock := run.lock()):
            with lock:
                if run.recorded_status()["state"] == "finished":
                    freed.append(run.prune())
    print(
        f"Freed {size(sum(freed))} from {counted(len(freed), 'finished run')}, which cannot now be extended."
    )
    if len(freed) < len(runs):
        print(f"Kept the buffers of {counted(len(runs) - len(freed), 'unfinished run')}.")
    return 0
