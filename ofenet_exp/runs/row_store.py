"""A replay buffer on disk: files that are written once, so that a checkpoint adds only the new rows.

Every checkpoint needs the old files, so one parity file (their XOR) can rebuild any one that is damaged.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.interfaces.rows import Rows
from ofenet_exp.runs.files import write_atomically
from ofenet_exp.runs.state_file import Damaged

SEGMENT_BYTES = 16 << 20


class Segment(NamedTuple):
    file: str
    start: int
    stop: int
    size: int
    checksum: int


def _xor(total: np.ndarray, data: np.ndarray) -> np.ndarray:
    total = np.pad(total, (0, max(0, len(data) - len(total))))
    total[: len(data)] ^= data
    return total


class RowStore:
    def __init__(self, folder: Path, name: str, warn: Callable[[str], None]) -> None:
        self._folder, self._warn = folder, warn
        self._prefix = re.sub(r"\W+", ".", name).strip(".")
        self._segments: list[Segment] = []
        self._parity = np.zeros(0, np.uint8)
        self._layout: dict[str, Any] = {}

    def save(self, rows: Rows) -> dict[str, Any]:
        """Write the rows that are not stored yet; returns the index that `load` takes."""
        self._folder.mkdir(parents=True, exist_ok=True)
        while self._segments and self._segments[0].stop <= rows.start:
            self._parity = _xor(self._parity, self._read_or_mend(self._segments[0], self._parity))
            del self._segments[0]
        number = self._segments[-1].stop if self._segments else rows.start
        for piece in rows.pieces(number):
            self._layout = {"dtype": str(piece.dtype).removeprefix("torch."), "shape": list(piece.shape[1:])}
            for part in piece.split(max(1, SEGMENT_BYTES // piece[0].nbytes)):
                data = part.cpu().contiguous().numpy().reshape(-1).view(np.uint8)
                self._segments.append(self._write("rows", number, number + len(part), data))
                self._parity = _xor(self._parity, data)
                number += len(part)
        parity = self._write("parity", rows.start, rows.stop, self._parity)
        return {**self._layout, "segments": list(self._segments), "parity": parity}

    def load(self, index: dict[str, Any]) -> Rows:
        """Checks every file before it returns, so that a bad checkpoint changes nothing."""
        self._segments = [Segment(*segment) for segment in index["segments"]]
        self._layout = {key: index[key] for key in ("dtype", "shape") if key in index}
        parity = Segment(*index["parity"])
        self._parity = np.zeros(parity.size, np.uint8)
        for segment in self._segments:
            self._parity[: segment.size] ^= self._read_or_mend(segment, parity)

        def pieces(number: int) -> Iterator[Tensor]:
            for segment in self._segments:
                if segment.stop > number:
                    data = self._read(segment).view(index["dtype"]).reshape(-1, *index["shape"])
                    yield torch.from_numpy(data[max(0, number - segment.start) :])

        return Rows(parity.start, parity.stop, pieces)

    @staticmethod
    def files(index: dict[str, Any]) -> set[str]:
        return {segment[0] for segment in (*index["segments"], index["parity"])}

    def _write(self, kind: str, start: int, stop: int, data: np.ndarray) -> Segment:
        file = f"{self._prefix}-{start}-{stop}.{kind}"
        write_atomically(self._folder / file, data.data)
        return Segment(file, start, stop, len(data), zlib.crc32(data.data))

    def _read(self, segment: Segment) -> np.ndarray:
        path = self._folder / segment.file
        if not path.is_file():
            raise Damaged(f"{path} is missing")
        data = np.fromfile(path, np.uint8)
        if len(data) != segment.size or zlib.crc32(data.data) != segment.checksum:
            raise Damaged(f"{path} does not match its checksum")
        return data

    def _read_or_mend(self, segment: Segment, parity: Segment | np.ndarray) -> np.ndarray:
        try:
            return self._read(segment)
        except Damaged as damage:
            data = self._read(parity) if isinstance(parity, Segment) else parity.copy()
            for other in self._segments:
                if other != segment:
                    data[: other.size] ^= self._read(other)
            write_atomically(self._folder / segment.file, data[: segment.size].data)
            self._warn(f"A checkpoint file was damaged ({damage}), and was rebuilt from the others.")
            return self._read(segment)
