"""Today's code against an earlier revision's: the built-in workloads, and the README's first command."""

import os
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


def _cpu_seconds(checkouts: list[str]) -> list[float]:
    """The sweep in each, all at once and with one worker, so that they meet the same machine."""
    with tempfile.TemporaryDirectory() as root:

        def start(checkout: str, *words: str) -> subprocess.Popen[bytes]:
            command = [sys.executable, "launch.py", *SWEEP, f"root={tempfile.mkdtemp(dir=root)}", *words]
            environment = os.environ | {"PYTHONPATH": checkout}
            return subprocess.Popen(command, cwd=checkout, env=environment, stdout=subprocess.DEVNULL)

        for checkout in checkouts:  # compiling the kernels and the modules is not timed
            start(checkout, "seed=0", "extractor=dummy", "train.steps=510").wait()
        ends = [os.wait4(each.pid, 0) for each in [start(c, "launcher.workers=1") for c in checkouts]]
    if any(status for _, status, _ in ends):
        raise RuntimeError("a sweep failed")
    return [usage.ru_utime + usage.ru_stime for *_, usage in ends]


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
        before, now = _cpu_seconds([then, str(CHECKOUT)])
    print(f"launch.py {' '.join(SWEEP)}")
    print(f"It takes {now:.0f} s of CPU, which is {now / before:.2f} times the {before:.0f} s of {revision}")
