"""How long the commands take that a user waits for."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.training_speed import spread

LAUNCH = [sys.executable, str(Path(__file__).parents[1] / "launch.py")]
# A thousand arms of one seed: the hardest way to have a thousand runs.
THOUSAND = ["agent.utd=range(1,11)", "agent.batch_size=range(60,70)", "agent.n_critics=range(2,12)"]


def _seconds(command: list[str], times: int) -> list[float]:
    found = []
    for _ in range(times):
        began = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        found.append(time.perf_counter() - began)
    return found


def main() -> None:
    from ofenet_exp.config.source import ConfigSource
    from ofenet_exp.sweep.launch import prepare

    print(f"launch.py --help: {spread(_seconds([*LAUNCH, '--help'], 5))} s")
    with tempfile.TemporaryDirectory() as root:
        sweep = [f"root={root}", *THOUSAND]
        planning = _seconds([*LAUNCH, "-m", *sweep, "dry_run=true"], 3)
        print(f"Planning 1,000 runs, with the timed estimate of dry_run: {spread(planning, '{:.1f}')} s")
        for index, planned in enumerate(prepare(ConfigSource(), sweep)[0].runs):
            with planned.run.lock():
                planned.enqueue(launcher="benchmark")
                planned.run.update(
                    state="finished" if index % 2 else "running", step=2500, **{"return": -index}
                )
        status = _seconds([sys.executable, "-m", "ofenet_exp.cli", "status", root], 5)
        print(f"ofenet status on 1,000 runs: {spread(status)} s")
