"""What SLURM has granted to the job around this process. Not every cluster enforces it."""

import os
import re
from collections.abc import Iterator

NO_GPU = (
    "SLURM has given this process no GPU. Ask for one with --gres=gpu:1, and in an salloc shell, "
    "put srun before the command"
)


def is_present() -> bool:
    return bool(os.environ.get("SLURM_JOB_ID"))


def _number(name: str) -> int:
    """0 if it is not set, which is also how SLURM writes "all the memory"."""
    match = re.match(r"\d+", os.environ.get(name, "")) if is_present() else None
    return int(match[0]) if match else 0


def _cores() -> int:
    # An salloc shell has only the second, which reads `4(x2),3`.
    return _number("SLURM_CPUS_ON_NODE") or _number("SLURM_JOB_CPUS_PER_NODE")


def _gpu_ids() -> list[str]:
    listed = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS")
    return listed.split(",") if listed else []


def _gpu_count() -> int:
    return len(_gpu_ids()) or _number("SLURM_GPUS_ON_NODE")


def core_limits() -> Iterator[int]:
    if cores := _cores():
        yield cores


def memory_limits() -> Iterator[int]:
    for unit, count in (("NODE", 1), ("CPU", _cores()), ("GPU", _gpu_count())):
        if mebibytes := _number(f"SLURM_MEM_PER_{unit}") * count:
            yield mebibytes * 2**20


def lacks_gpus() -> bool:
    return is_present() and not _gpu_count()


def own_gpus(seen: tuple[str, ...]) -> tuple[str, ...]:
    """Where SLURM hides the others, it also numbers the job's from 0, so its ids apply only elsewhere."""
    if not is_present() or len(seen) <= _gpu_count():
        return seen
    return tuple(name for name in seen if name in _gpu_ids())
