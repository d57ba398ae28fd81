"""Today's code against an earlier revision's: the built-in workloads, and the README's first command."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.side_by_side import compare, with_words
from benchmarks.training_speed import WORKLOADS

CHECKOUT, REVISION = Path(__file__).parents[1], "925eef7"
OTHERS = {
    "TD3": ["agent=td3", "extractor=dummy"],
    "TD7": ["agent=td7"],
    "CrossQ, critics 512 wide": ["agent=crossq", "extractor=dummy", "agent.critic_hidden=[512,512]"],
}
SWEEP = ["-m", "extractor=ofenet,dummy", "seed=0,1,2", "wandb.mode=disabled"]


def _cpu_seconds(checkout: str | Path) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as root:
        command, environment = (
            [sys.executable, "launch.py", *SWEEP, f"root={root}"],
            {"PYTHONPATH": str(checkout)},
        )
        subprocess.run(command, cwd=checkout, env=os.environ | environment, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main(revision: str, rounds: int, of_the_command: bool) -> None:
    archive = subprocess.run(["git", "archive", revision], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        print(f"Not measured, since git has no {revision} here. Give another with --against.")
        return
    with tempfile.TemporaryDirectory() as then:
        subprocess.run(["tar", "-xC", then], input=archive.stdout, check=True)
        if not of_the_command:
            entries = {name: with_words(*words) for name, words in (WORKLOADS | OTHERS).items()}
            return compare(
                {name: ((*now, then), now) for name, now in entries.items()}, (revision, "now"), rounds
            )
        before, now = _cpu_seconds(then), _cpu_seconds(CHECKOUT)
    print(f"launch.py {' '.join(SWEEP)}")
    print(f"It takes {now:.0f} s of CPU, which is {now / before:.2f} times the {before:.0f} s of {revision}")
