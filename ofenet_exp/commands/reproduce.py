"""`ofenet reproduce`."""

import argparse
import os
from pathlib import Path

from ofenet_exp.basics.text import printable
from ofenet_exp.runs.folder import Run
from ofenet_exp.sweep.reproduce import Reproduction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It runs the code that the run's folder holds. Exit status: 0 the metrics agree, 1 they do not."
    )
    parser.add_argument("path", type=Path, metavar="RUN", help="a run's folder, such as .../seed0")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the new run goes")


def run(args: argparse.Namespace) -> int:
    job = Reproduction(Run(Path(os.path.abspath(args.path))), args.out)
    for stage in job.stages:
        if stage.files:
            print(f"To step {stage.until_step}, this runs the code that is stored with the run:")
        for name, digest in stage.files.items():
            print(f"  {printable(name)}  sha256 {digest[:12]}")
    if not job.versions:
        print("The run keeps no code, so any module of yours is imported from this folder as it is now.")
    elif not any(stage.files for stage in job.stages):
        print("The run used no code but what is installed.")
    print(f"Training in {job.copy.path}", flush=True)

    status, original = job.train(), job.original.status()
    if status["state"] not in ("finished", original["state"]) or status["state"] == "interrupted":
        print(f"The new run {status['state']}: {printable(status['reason'])}\n  log: {job.copy.log_path}")
        return 1
    difference = job.first_difference()
    print(f"The metrics differ: {difference}." if difference else "The metrics agree, bit for bit.")
    if difference:
        for note in (*job.changed_circumstances(), *original.get("notes", ())):
            print(f"note: {printable(note)}")
    return int(bool(difference))
