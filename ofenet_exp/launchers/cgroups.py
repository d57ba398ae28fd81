"""The limits that Linux's control groups, v1 or v2, put on this process."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

_PROCESS = Path("/proc/self")


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:  # the other version's file, or a controller that is off
        return []


def _lines(name: str) -> list[str]:
    try:
        return (_PROCESS / name).read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []


def _unescaped(field: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field))


def _folders(controller: str) -> Iterator[Path]:
    """This process's group and its ancestors. SLURM limits the job, some levels above the process."""
    entries = [line.split(":", 2) for line in _lines("cgroup")]
    groups = {name: Path(path) for _, names, path in entries for name in names.split(",")}  # v2's is ""
    for line in _lines("mountinfo"):
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        is_v1 = system[0] == "cgroup" and controller in system[-1].split(",")
        group = groups.get(controller) if is_v1 else groups.get("") if system[0] == "cgroup2" else None
        # A container mounts only its own branch of the tree.
        if group and group.is_relative_to(branch := _unescaped(mount[3])):
            below = group.relative_to(branch)
            if ".." not in below.parts:
                yield from (_unescaped(mount[4]) / level for level in (below, *below.parents))


def memory_limits() -> Iterator[int]:
    """In bytes. Above `memory.high`, a group is slowed almost to a halt."""
    for folder in _folders("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            yield from (int(word) for word in _words(folder / name) if word.isdigit())
        # v1 also tells of the ancestors that a container cannot see.
        if "hierarchical_memory_limit" in (stat := _words(folder / "memory.stat")):
            yield int(stat[stat.index("hierarchical_memory_limit") + 1])


def core_limits() -> Iterator[int]:
    """Those of quotas. A cpuset shows in the process's affinity."""
    for folder in _folders("cpu"):
        v1 = [*_words(folder / "cpu.cfs_quota_us"), *_words(folder / "cpu.cfs_period_us")]
        with contextlib.suppress(ValueError):  # no file, or the word "max"
            quota, period = map(int, _words(folder / "cpu.max") or v1)
            if quota > 0:
                yield max(1, quota // period)
