"""Two contestants in turns on one core, by the CPU time of a step, so that a busy machine matters less."""

import contextlib
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from benchmarks.contestants import Built, entered, repeating, warmed_up

TURN_SECONDS = 0.5
Entry = tuple[Any, ...]  # a function that builds a contestant, and its arguments


def ours(cleanup: contextlib.ExitStack, overrides: list[str], checkout: str | None = None) -> Built:
    """With `checkout`, the package is the one in that folder."""
    sys.path[:0] = [checkout] if checkout else []
    few = [
        "train.random_steps=600",
        "extractor.pretrain_steps=5",
        "train.steps=1e6",
        "train.checkpoint_every=1e9",
    ]
    session = warmed_up(cleanup, "cpu", [*few, *overrides])[0]
    cycle = session.trainer.agent.steps_per_cycle

    def advance() -> None:
        for _ in range(cycle):
            session.advance()

    for _ in range(3):  # every tape is recorded here
        advance()
    return repeating(advance, cycle, time.process_time), {}


def compare(pairs: Mapping[str, tuple[Entry, Entry]], header: tuple[str, ...], rounds: int) -> None:
    """A row for each pair: both times, and the second's speed as a multiple of the first's."""
    from benchmarks.training_speed import CORES, ratios, spread  # which imports the package
    from ofenet_exp.basics.text import table

    rows = []
    for name, pair in pairs.items():
        with entered() as enter:
            both = [enter(CORES[0], *entry) for entry in pair]
            turns = [[contestant.time(TURN_SECONDS) for contestant in both] for _ in range(rounds)]
        first, second = map(list, zip(*turns, strict=True))
        times = (spread((1e3 / rate for rate in rates), "{:.3g}") for rates in (first, second))
        rows.append((name, *times, spread(ratios(second, first))))
    print(table(("workload", *(f"{name}, ms" for name in header), "speed ratio"), rows))


def with_words(*overrides: str) -> tuple[Callable[..., Built], list[str]]:
    return ours, [word for text in overrides for word in text.split()]
