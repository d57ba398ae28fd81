"""Steps per second: against the peers, against the floor, on two cores, and with a full buffer."""

import os
import statistics
from collections import defaultdict
from collections.abc import Iterable

from benchmarks.contestants import entered, machine, peer, product
from ofenet_exp.basics.text import size, table

WORKLOADS = {
    "SAC": ["agent=sac", "extractor=dummy"],
    "SAC + OFENet": ["agent=sac", "extractor=ofenet"],
    "REDQ": ["agent=redq", "extractor=dummy"],
    "REDQ + OFENet": ["agent=redq", "extractor=ofenet"],
    "DroQ": ["agent=droq", "extractor=dummy"],
}
# For each peer: the workload that it equals, and how to build it.
PEERS = {
    "SB3 SAC": ("SAC", "stable_baselines3", False),
    "SBX SAC": ("SAC", "sbx", False),
    "SBX DroQ": ("DroQ", "sbx", True),
}
CORES = sorted(os.sched_getaffinity(0))
TURN_SECONDS = 1.2


def spread(values: Iterable[float], form: str = "{:.2f}") -> str:
    """The median, and the quartiles."""
    low, middle, high = (
        form.format(value) for value in statistics.quantiles(values, n=4, method="inclusive")
    )
    return f"{middle} ({low} to {high})"


def ratios(above: list[float], below: list[float]) -> list[float]:
    return [a / b for a, b in zip(above, below, strict=True)]


def throughput(device: str, rounds: int) -> None:
    # The bench extra's JAX has no GPU support.
    peers = {name: entry for name, entry in PEERS.items() if device == "cpu" or entry[1] != "sbx"}
    rates, floors = defaultdict(list), defaultdict(list)
    with entered() as enter:
        gauge = enter(CORES[0], machine, device)
        field = {}
        for name, words in WORKLOADS.items():
            field[name] = enter(CORES[0], product, device, words)
            for rival, (equal, *how) in peers.items():
                if equal == name:
                    field[rival] = enter(CORES[0], peer, device, *how)
        for _ in range(rounds):
            for name, contestant in field.items():
                if name in WORKLOADS:  # the machine's speed drifts, so the floor is taken next to each turn
                    rates["machine"].append(gauge.time(0.3))
                    floors[name].append(rates["machine"][-1] / contestant.facts["flops"])
                rates[name].append(contestant.time(TURN_SECONDS))
    rows = [
        (
            name,
            spread(rates[name], "{:.1f}" if rates[name][0] > 10 else "{:.2f}"),
            f"{contestant.facts['flops'] / 1e9:.2f}" if name in floors else "",
            spread(ratios(rates[name], floors[name]), "{:.0%}") if name in floors else "",
            size(contestant.peak_bytes),
        )
        for name, contestant in field.items()
    ]
    print(f"Matrix rate: {spread((rate / 1e9 for rate in rates['machine']), '{:.1f}')} GFLOP/s")
    print(table(("workload", "steps/s", "GFLOP/step", "of the floor's speed", "peak memory"), rows))
    for rival, (equal, *_) in peers.items():
        print(f"{equal} is {spread(ratios(rates[equal], rates[rival]))} times as fast as {rival}")


def two_cores(device: str, rounds: int) -> None:
    if len(CORES) < 2:
        print("Two runs on two cores: not measured, since only one core is available.")
        return
    for name in ("SAC", "REDQ + OFENet"):
        gains = []
        with entered() as enter:
            pair = [enter(core, product, device, WORKLOADS[name]) for core in CORES[:2]]
            for turn in range(rounds):
                alone = pair[turn % 2].time(TURN_SECONDS)
                for contestant in pair:
                    contestant.begin(TURN_SECONDS)
                gains.append(sum(contestant.rate() for contestant in pair) / alone)
        print(f"Two {name} runs on two cores give {spread(gains)} times the throughput of one")


def full_buffer(device: str, rounds: int) -> None:
    with entered() as enter:
        small, large = (
            enter(CORES[0], product, device, [*WORKLOADS["SAC"], "train.steps=2e6"], stored)
            for stored in (100_000, 1_000_000)
        )
        costs = [small.time(TURN_SECONDS / 3) / large.time(TURN_SECONDS / 3) for _ in range(3 * rounds)]
    base, raw = large.facts["base_bytes"], large.facts["raw_bytes"]
    print(f"A SAC step with 1M transitions stored takes {spread(costs)} times one with 100k")
    print(
        f"Its peak memory, through a checkpoint, is the process's {size(base)} "
        f"plus {(large.peak_bytes - base) / raw:.2f} times the raw data's {size(raw)}"
    )
