"""The process of a SLURM job. The job that ends a round of a search submits the next one."""

import sys
from pathlib import Path

from ofenet_exp.launchers.slurm import submissions
from ofenet_exp.launchers.slurm.job import main
from ofenet_exp.runs.folder import ACTIVE, Run
from ofenet_exp.runs.search_record import read_record


def next_round_command(sweep: Path, own: list[Run]) -> list[str] | None:
    """None unless the job's own runs are a search's, and no other job is left to go on with it."""
    if not (record := read_record(sweep, may_rebuild=True)) or not (record.awaited and record.roles(own)):
        return None
    submissions.look(sweep)
    runs = (Run(sweep / place) for place in record.awaited)
    if any(run.is_locked() or run.status()["state"] in ACTIVE for run in runs):
        return None
    return [sys.executable, "-P", "-u", "-m", "ofenet_exp.sweep.search.next_round", str(sweep)]


if __name__ == "__main__":
    raise SystemExit(main(next_round_command))
