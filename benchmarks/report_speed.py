"""The cost of `ofenet report` and `ofenet status --watch` on 1,000 runs of 200 evaluations each."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from rich.console import Console

from ofenet_exp.commands.watch import View
from ofenet_exp.runs.folder import Run, find_runs
from ofenet_exp.runs.identity import arm_folder_name

ENVS, ARMS, SEEDS, EVALUATIONS, EVAL_EVERY = 5, 20, 10, 200, 5_000


def write_metrics(run: Run, rng: np.random.Generator, level: float) -> None:
    """Each evaluation comes with a row of losses and five episodes, as in a real run."""
    ceiling, pace = rng.normal(level, 300), rng.uniform(0.005, 0.006)
    rows = []
    for index, noise in enumerate(rng.normal(size=EVALUATIONS).tolist(), start=1):
        clock = {"step": index * EVAL_EVERY, "time/elapsed": index * EVAL_EVERY * pace}
        score = ceiling * index / (index + 30) + 100 * noise
        rows += [{**clock, "train/return": score}] * 5
        rows.append({**clock, "loss/critic": 1 + noise**2, "loss/actor": -score, "loss/aux": 1 / index})
        rows.append({**clock, "eval/return": score, "q_bias/mean": noise / 9, "q_bias/std": abs(noise)})
    run.metrics_path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_sweep(sweep: Path) -> None:
    rng = np.random.default_rng(0)
    for env, arm, seed in itertools.product(range(ENVS), range(ARMS), range(SEEDS)):
        config = {
            "seed": seed,
            "env": {"id": f"Task{env}-v0"},
            "agent": {"utd": arm + 1},
            "train": {"steps": EVALUATIONS * EVAL_EVERY},
            "origin": {"choices": {"env": f"task{env}", "agent": "redq"}, "typed": ["agent.utd"]},
        }
        run = Run(sweep / arm_folder_name(config) / f"seed{seed}")
        run.path.mkdir(parents=True)
        run.freeze(config)
        run.update(state="finished", step=EVALUATIONS * EVAL_EVERY)
        write_metrics(run, rng, 3000 + 50 * arm)


def measure(source: Path, out: Path) -> str:
    """The cost of the whole command, its imports included."""
    command = [sys.executable, "-m", "ofenet_exp.cli", "report", str(source), "--out", str(out)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed.")
    seconds, processor = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return f"{seconds:.1f} s ({processor:.1f} s of CPU), peak memory {megabytes:.0f} MB"


def measure_watching(sweep: Path) -> str:
    """With every run marked as training, so that none can be skipped."""
    for run in find_runs(sweep):
        run.update(state="running", steps=2 * EVALUATIONS * EVAL_EVERY)
    view, seconds = View(sweep, Console(width=120)), []
    for _ in range(4):
        start = time.process_time()
        view.look()
        view.pages(height=50)
        seconds.append(time.process_time() - start)
    return (
        f"{seconds[0]:.1f} s of CPU for the first look, and {np.median(seconds[1:]):.2f} s for each later one"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_sweep(folder / "sweep")
        print(f"ofenet report, {ENVS * ARMS * SEEDS:,} runs of {EVALUATIONS} evaluations")
        for label, source, out in (("run folders", "sweep", "a"), ("a score CSV", "a/scores.csv", "b")):
            print(f"  from {label}: {measure(folder / source, folder / out)}")
        print(f"ofenet status --watch on those runs: {measure_watching(folder / 'sweep')}")


if __name__ == "__main__":
    main()
