"""`ofenet remove`."""

import argparse
import os
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted, printable, table
from ofenet_exp.report.inputs.choice import choose, name_sweep, settings_by_run
from ofenet_exp.runs import removal
from ofenet_exp.runs.folder import Run, find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example: ofenet remove multirun/default extractor=dummy seed=3"
    parser.add_argument("path", type=Path, metavar="PATH", help="the folder of a sweep, an arm or a run")
    words = "what each of the runs has: an arm's or a task's name, KEY=VALUE, or seed=3,4"
    parser.add_argument("words", nargs="*", metavar="WORD", help=words)


def run(args: argparse.Namespace) -> int:
    runs = find_runs(args.path)
    if len(sweeps := sorted({run.sweep for run in runs})) > 1:
        raise UsageError(
            f"{args.path} holds {len(sweeps)} sweeps. Give the folder of one, such as {sweeps[0]}."
        )
    if not args.words and sweeps[0].is_relative_to(os.path.abspath(args.path)):
        raise UsageError(f"{args.path} is a whole sweep. Add words that choose, such as agent=sac or seed=3.")
    named, labels = name_sweep(sweeps[0], settings_by_run(find_runs(sweeps[0])))
    if args.words:
        by_trial = {named[run]: run for run in runs if run in named}
        if not by_trial:
            raise UsageError(
                f"No config.yaml in {args.path} can be read. Give an arm's folder, and no words."
            )
        runs = [by_trial[trial] for trial in choose(list(by_trial), args.words, labels)]
    removal.check_removable(runs)
    seeds = defaultdict(list)
    for each in runs:
        arm = (labels[named[each].method], named[each].env) if each in named else (each.arm, "-")
        seeds[arm].append(str(each.seed))
    print(table(("arm", "task", "seeds"), [(*arm, ",".join(own)) for arm, own in seeds.items()]))
    _set_aside(runs, removal.new_shelf(sweeps[0]))
    return 0


def _set_aside(runs: Sequence[Run], shelf: Path) -> None:
    moved = 0
    try:
        for each in runs:
            removal.shelve(each, shelf)
            moved += 1
    finally:
        place = shelf.relative_to(Path.cwd()) if shelf.is_relative_to(Path.cwd()) else shelf
        print(f"Set aside {counted(moved, 'run')}. Nothing is deleted. A launch would train such a run anew.")
        print(f"To undo this: ofenet restore {printable(shlex.quote(str(place)))}")
