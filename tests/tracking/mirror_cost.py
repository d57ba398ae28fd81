"""Prints the CPU time of mirroring a sweep of the default one's size: `python mirror_cost.py MODE`."""

import os
import sys
import tempfile
import time
from pathlib import Path

import psutil
from mirrored_runs import curve, make_run, record
from wandb_server import Server

from ofenet_exp.tracking import mirror

RUNS, AT_ONCE, SECONDS_EACH, ROWS_EACH = 6, 2, 30, 120


def measure(mode, root):
    runs = [make_run(root, seed=seed, mode=mode) for seed in range(RUNS)]
    rows = curve(5 * ROWS_EACH)
    with mirror.for_sweep(runs[0].config(), runs, print, ()):
        for first in range(0, RUNS, AT_ONCE):
            for second in range(1, SECONDS_EACH + 1):
                time.sleep(1)
                for run in runs[first : first + AT_ONCE]:
                    state = "running" if second < SECONDS_EACH else "finished"
                    record(run, rows[: second * ROWS_EACH // SECONDS_EACH], state)
        while not all((run.path / ".mirrors.json").exists() for run in runs):
            time.sleep(0.1)
        children = psutil.Process().children(recursive=True)
        seconds = sum(sum(child.cpu_times()[:4]) for child in children)
        memory = sum(child.memory_info().rss for child in children)
    print(f"{mode}: {seconds:.2f} s of CPU, {seconds / RUNS / SECONDS_EACH:.1%}, {memory / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(
            HOME=home, WANDB_BASE_URL=Server().url, WANDB_API_KEY="k" * 40, WANDB_ERROR_REPORTING="false"
        )
        measure(sys.argv[1], Path(home))
