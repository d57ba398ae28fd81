"""`ofenet status`."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from ofenet_exp.commands import tables
from ofenet_exp.runs.folder import Run, Status, find_runs, stalled_seconds
from ofenet_exp.text import printable, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a sweep's folder, or a run's")
    parser.add_argument("--json", action="store_true", help="print a list with one object for each run")


def _records(statuses: tables.Statuses) -> list[dict[str, Any]]:
    names = tables.arm_names(statuses)
    empty = dict.fromkeys(("return", "seconds_left", "reason", "job", "job_state"))
    return [
        {"path": str(run.path), "arm": names[run.arm], "seed": run.seed, "log": str(run.log_path)}
        | empty
        | {key: value for key, value in status.items() if key not in ("checksum", "checksums")}
        | {"stalled_s": stalled_seconds(status)}
        for run, status in statuses.items()
    ]


def _print_sweep(statuses: tables.Statuses) -> None:
    names = tables.arm_names(statuses)
    jobs = "job" if any("job_state" in status for status in statuses.values()) else ""
    rows = [(*tables.run_row(run, s, names), tables.job_cell(s)) for run, s in statuses.items()]
    print(table((*tables.RUN_HEADER, jobs), rows))
    print(f"\n{tables.arm_table(statuses, names)}\n")
    print(*tables.footnotes(statuses, names), tables.count_states(statuses), sep="\n")


def run(args: argparse.Namespace) -> int:
    sweeps: dict[Path, dict[Run, Status]] = defaultdict(dict)
    for run in find_runs(args.path):
        sweeps[run.sweep][run] = run.status()
    if args.json:
        records = [record for statuses in sweeps.values() for record in _records(statuses)]
        print("[\n" + ",\n".join(map(json.dumps, records)) + "\n]")
        return 0
    for sweep, statuses in sweeps.items():
        if len(sweeps) > 1:
            print(f"\n== {printable(str(sweep))}")
        _print_sweep(statuses)
    return 0
