import argparse
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

for library in ("OMP", "MKL", "OPENBLAS"):
    os.environ[f"{library}_NUM_THREADS"] = "1"


def apart(part: Callable[..., None], *arguments: object) -> None:
    """In a process of its own, since later processes would inherit this one's peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(part, *arguments).result()


def main() -> None:
    from benchmarks import (
        command_speed,
        feature_cost,
        gpu_speed,
        last_release,
        other_agents,
        overhead,
        own_parts,
        precision,
        report_speed,
        small_networks,
        training_speed,
    )
    from ofenet_exp.runs import provenance

    parts = {
        "throughput": lambda: training_speed.throughput(args.device, args.rounds),
        "agents": lambda: other_agents.against_stable_baselines(args.device, args.rounds),
        "cores": lambda: training_speed.two_cores(args.device, args.rounds),
        "buffer": lambda: training_speed.full_buffer(args.device, args.rounds),
        "overhead": lambda: apart(overhead.bookkeeping, args.device),
        "features": lambda: apart(feature_cost.main),
        "checkpoint": lambda: apart(overhead.humanoid_checkpoint, args.device),
        "parts": lambda: own_parts.main(args.rounds),
        "bfloat16": lambda: precision.main(args.rounds),
        "rltools": lambda: small_networks.main(args.rounds),
        "release": lambda: last_release.main(args.against, args.rounds, of_the_command=False),
        "sweep": lambda: last_release.main(args.against, args.rounds, of_the_command=True),
        "gpu": lambda: gpu_speed.main(args.device, args.rounds),
        "commands": lambda: apart(command_speed.main),
        "report": report_speed.main,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"any of {', '.join(parts)}; by default, all but release that suit the device",
    )
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--rounds", type=int, default=9, help="turns of each contestant, 2 or more")
    parser.add_argument("--against", default=last_release.REVISION, help="the revision for release and sweep")
    args = parser.parse_args()
    if args.rounds < 2 or not set(args.parts) <= set(parts):
        parser.error(f"choose 2 or more rounds, and parts from {', '.join(parts)}")
    print(
        f"{provenance.processor()}, {len(training_speed.CORES)} cores, {args.device}; {provenance.versions()}"
    )
    print("A spread is the median, then the quartiles, of interleaved turns.")
    usual = ["gpu"] if args.device == "cuda" else [name for name in parts if name not in ("gpu", "release")]
    for name in args.parts or usual:
        print(f"\n== {name}", flush=True)
        parts[name]()


if __name__ == "__main__":
    main()
