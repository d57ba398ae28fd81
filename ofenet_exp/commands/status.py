"""`ofenet status`."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from ofenet_exp.basics.text import counted, printable, table
from ofenet_exp.commands import search_summary, tables
from ofenet_exp.launchers.slurm import submissions
from ofenet_exp.runs import launchers
from ofenet_exp.runs.folder import Run, Status, find_runs, stalled_seconds
from ofenet_exp.runs.search_record import read_record, results_among


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a sweep's folder, or a run's")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print a list with one object for each run")
    form.add_argument("--watch", action="store_true", help="draw each arm's curve, until all runs have ended")


def _records(statuses: tables.Statuses) -> list[dict[str, Any]]:
    names, stale = tables.arm_names(statuses), tables.stale_files(statuses)
    roles = search.roles(statuses) if (search := read_record(next(iter(statuses)).sweep)) else {}
    empty = dict.fromkeys(("return", "seconds_left", "reason", "job", "job_state"))
    return [
        {"path": str(run.path), "arm": names[run], "seed": run.seed, "log": str(run.log_path)}
        | empty
        | {key: value for key, value in status.items() if key not in ("checksum", "checksums")}
        | {"stalled_s": stalled_seconds(status), "stale": stale.get(run, [])}
        | (dict(zip(("search", "trial"), roles[run], strict=True)) if run in roles else {})
        for run, status in statuses.items()
    ]


def _print_sweep(statuses: tables.Statuses) -> None:
    names, stale = tables.arm_names(statuses), tables.stale_files(statuses)
    jobs = "job" if any("job_state" in status for status in statuses.values()) else ""
    rows = [[*tables.run_row(run, s, names), tables.job_cell(s)] for run, s in statuses.items()]
    for row in (row for run, row in zip(statuses, rows, strict=True) if run in stale):
        row[1] += ", stale"
    print(table((*tables.RUN_HEADER, jobs), rows))
    results, searches = results_among(statuses)
    if results:
        print(f"\n{tables.arm_table({run: statuses[run] for run in results}, names)}\n")
    if stale:
        files = printable(", ".join(sorted({name for names in stale.values() for name in names})))
        print(
            f"note: {counted(len(stale), 'run')} trained before {files} changed. Launch with rerun=stale to "
            "train again, or with edits=harmless."
        )
    print(*tables.footnotes(statuses, names), tables.count_states(statuses), sep="\n")
    for sweep, search in searches.items():
        print("", *search_summary.summary(sweep, search), sep="\n")
        if search.awaited and not (launchers.living(sweep) or submissions.may_have_jobs(sweep)):
            print("Nothing is training it now. Launching it again continues it.")


def run(args: argparse.Namespace) -> int:
    if args.watch:
        from ofenet_exp.commands.watch import watch  # plain status need not wait for Rich

        return watch(args.path)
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
