"""One table for a GPU: eager steps, the graph, Stable-Baselines3, and several runs sharing the card."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.contestants import Contestant, peer, product
from benchmarks.training_speed import CORES, TURN_SECONDS, WORKLOADS, spread
from ofenet_exp.basics.text import table

SHARING = (4, 8)
_ENV, _ENV_ID = "halfcheetah", "HalfCheetah-v5"  # pybullet has no wheel for the Python of most GPU images
_TIMED = ("SAC", "SAC + OFENet", "REDQ", "REDQ + OFENet")


def _rates(group: list[Contestant], rounds: int) -> str:
    """Of the whole group, working at once."""
    totals = []
    for _ in range(rounds):
        for contestant in group:
            contestant.begin(TURN_SECONDS)
        totals.append(sum(contestant.rate() for contestant in group))
    return spread(totals, "{:.1f}" if totals[0] < 100 else "{:.0f}")


def _row(name: str, device: str, rounds: int) -> list[str]:
    def ours(backend: str) -> tuple[Any, ...]:
        return product, device, [f"env={_ENV}", *WORKLOADS[name], f"backend={backend}"]

    builds = [*[ours("cuda_graph")] * max(SHARING), ours("autograd")]
    builds += [(peer, device, "stable_baselines3", False, _ENV_ID)] * (name == "SAC")
    with (
        contextlib.ExitStack() as stack,
        ThreadPoolExecutor(len(builds)) as pool,
    ):  # starting is most of the time
        starting = [pool.submit(Contestant, CORES[i % len(CORES)], *build) for i, build in enumerate(builds)]
        field = [stack.enter_context(contextlib.closing(each.result())) for each in starting]
        graphed, (eager, *rival) = field[: max(SHARING)], field[max(SHARING) :]
        groups = [[eager], graphed[:1], rival, *(graphed[:runs] for runs in SHARING)]
        return [name, *(_rates(group, rounds) if group else "" for group in groups)]


def main(device: str, rounds: int) -> None:
    header = (
        "steps/s",
        "eager",
        "graph",
        "Stable-Baselines3",
        *(f"{runs} graphs, in all" for runs in SHARING),
    )
    print(table(header, [_row(name, device, rounds) for name in _TIMED]))
    if len(CORES) < max(SHARING):
        print(f"With only {len(CORES)} cores, the runs that share the GPU share cores too.")
