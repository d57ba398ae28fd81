"""What a run spends on anything but learning and simulating."""

import contextlib
import io
import time
from typing import Any

from benchmarks.contestants import fill, open_session


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = 0.0

    def watch(self, owner: Any, name: str) -> None:
        method = getattr(owner, name)

        def timed(*arguments: Any) -> Any:
            began = time.perf_counter()
            result = method(*arguments)
            self.seconds += time.perf_counter() - began
            return result

        setattr(owner, name, timed)


def bookkeeping(device: str) -> None:
    """Over one checkpoint interval of SAC, whose cheap steps make the share largest."""
    useful = Stopwatch()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.ExitStack() as cleanup:
        overrides = ["agent=sac", "extractor=dummy", "train.steps=10_000", "train.eval_episodes=1"]
        session, _ = open_session(cleanup, f"device={device}", *overrides, "train.random_steps=300")
        trainer = session.trainer
        for name in ("act", "observe", "update"):
            useful.watch(trainer.agent, name)
        useful.watch(trainer.envs, "step")
        useful.watch(trainer.evaluated_policy, "act")
        useful.watch(trainer._environments.evaluator.env, "step")
        began = time.perf_counter()
        session.train()
        total = time.perf_counter() - began
    share = 1 - useful.seconds / total
    print(f"Logging, evaluation bookkeeping and checkpoints: {share:.2%} of {total:.0f} s of SAC")


def humanoid_checkpoint(device: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.ExitStack() as cleanup:
        session, _ = open_session(cleanup, f"device={device}", "env=humanoid")
        for stored in (990_000, 1_000_000):
            session.advance()
            fill(session.trainer.agent.buffer, stored)
            began = time.perf_counter()
            session.checkpoint()
            seconds = time.perf_counter() - began
    print(f"A checkpoint of REDQ + OFENet at 1M Humanoid transitions, 10k of them new: {seconds:.2f} s")
