"""`ofenet status`."""

import argparse
import json
from pathlib import Path

from ofenet_exp.runs.folder import find_runs
from ofenet_exp.sweep import summary
from ofenet_exp.text import table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a sweep's folder, or a run's")
    parser.add_argument("--json", action="store_true", help="print a list with one object for each run")


def run(args: argparse.Namespace) -> int:
    statuses = {run: run.status() for run in find_runs(args.path)}
    names = summary.arm_names(statuses)
    if args.json:
        empty = dict.fromkeys(("return", "seconds_left", "reason", "job", "job_state"))
        records = [
            {
                "path": str(run.path),
                "arm": names[run.arm],
                "seed": run.seed,
                "log": str(run.log_path),
                **empty,
                **status,
            }
            for run, status in statuses.items()
        ]
        print("[\n" + ",\n".join(map(json.dumps, records)) + "\n]")
        return 0
    jobs = "job" if any("job_state" in status for status in statuses.values()) else ""
    rows = [(*summary.run_row(run, s, names), summary.job_cell(s)) for run, s in statuses.items()]
    print(table((*summary.RUN_HEADER, jobs), rows))
    print(f"\n{summary.arm_table(statuses, names)}\n")
    print(*summary.footnotes(statuses, names), summary.count_states(statuses), sep="\n")
    return 0
