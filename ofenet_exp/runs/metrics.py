"""metrics.jsonl, the record of a run."""

import itertools
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs.files import write_atomically
from ofenet_exp.runs.integrity import checksum

Row = dict[str, float]
# An evaluation lacks these where they are zero: many tasks speak of success only when it is true.
ZERO_IF_ABSENT = ("eval/success", "eval/cut_episodes")


class MetricsLog:
    """Appends rows, after dropping whatever lies beyond the `keep` bytes that a checkpoint vouches for."""

    def __init__(self, path: Path, keep: int, expected: int | None = None) -> None:
        content = path.read_bytes() if path.exists() else b""
        kept = content.replace(b"\r", b"")[:keep]
        kept = kept[: kept.rfind(b"\n") + 1]
        self.length, self.checksum = len(kept), checksum(kept)
        if expected not in (None, self.checksum):
            raise UsageError(
                f"{path} is cut short, or is not the record that the checkpoint was made with. Restore it, "
                "or start this run afresh with rerun=all"
            )
        if not content.startswith(kept):  # a copy changed its line ends
            write_atomically(path, kept)
        self._file = path.open("ab")
        self._file.truncate(self.length)

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        line = json.dumps({"step": step, **metrics}, allow_nan=False).encode() + b"\n"
        self._file.write(line)
        self._file.flush()
        self.length, self.checksum = self.length + len(line), checksum(line, self.checksum)

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def area_under_curve(returns: Mapping[int, float]) -> float:
    """Of evaluations in order of their steps: each counts for the steps since the one before."""
    if not (end := max(returns)):
        return returns[0]
    stretches = itertools.pairwise([0, *returns])
    return math.fsum(returns[step] * (step - before) for before, step in stretches) / end


def read_metrics(path: Path) -> list[Row]:
    """Every whole row. A missing file has none, and a half-written last line is ignored."""
    try:
        lines = path.read_bytes().splitlines()
    except FileNotFoundError:
        return []
    rows = []
    for number, line in enumerate(lines, start=1):
        try:
            row = json.loads(line)
            row["step"]
        except (ValueError, TypeError, KeyError):
            if number == len(lines) or not line.strip():
                continue
            raise UsageError(
                f"{path}, line {number}: this is not a JSON object with a step. Mend or delete the line."
            ) from None
        rows.append(row)
    return rows
