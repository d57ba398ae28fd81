"""An `.npz` with D4RL's keys, read a piece at a time. Nothing in it is unpickled."""

import contextlib
import functools
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.envs.wrappers import MASK
from ofenet_exp.training.data.steps import Data, Steps, steps_at_once

_KEYS = Steps._fields[:6]
_MASKS = (MASK, f"next_{MASK}")


class _Array:
    """`numpy.load` would hold all of it beside the buffer that it fills."""

    def __init__(self, archive: zipfile.ZipFile, key: str) -> None:
        self._file, self._key = archive.open(f"{key}.npy"), key
        is_first_version = npy.read_magic(self._file) == (1, 0)
        header = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(self._file)
        self.shape, by_column, self._dtype = header
        self._whole = self._read(self.shape[::-1]).T if by_column and not self._dtype.hasobject else None
        self._position = 0

    def check(self) -> None:
        if self._dtype.hasobject or not self.shape:
            raise UsageError(
                f"its {self._key} are Python objects or a single value. Save one array of numbers with a row "
                "for each step, and each part of a Dict under a key of its own, such as observations/goal"
            )

    def _read(self, shape: tuple[int, ...]) -> np.ndarray:
        content = self._file.read(math.prod(shape) * self._dtype.itemsize)
        return np.frombuffer(content, self._dtype).reshape(shape)

    def next_rows(self, count: int) -> np.ndarray:
        start, self._position = self._position, min(self._position + count, self.shape[0])
        if self._whole is not None:
            return self._whole[start : self._position]
        return self._read((self._position - start, *self.shape[1:]))


@contextlib.contextmanager
def _arrays_in(path: Path) -> Iterator[dict[str, _Array]]:
    try:
        with zipfile.ZipFile(path) as archive:
            keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
            present = {key.partition("/")[0] for key in keys}
            if missing := [key for key in _KEYS if key not in (*present, "timeouts")]:
                raise UsageError(
                    f"it lacks {' and '.join(missing)}, and has {', '.join(keys) or 'no arrays'}. "
                    f"Save it under D4RL's keys: {', '.join(_KEYS)}"
                )
            arrays = {key: _Array(archive, key) for key in keys if key.partition("/")[0] in _KEYS + _MASKS}
            for array in arrays.values():
                array.check()
            yield arrays
    except UsageError:
        raise
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"it is damaged, or is no .npz file ({error}). Save it with numpy.savez") from None


def _nested(rows: Mapping[str, np.ndarray]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, values in rows.items():
        *parents, name = key.split("/")
        functools.reduce(lambda branch, parent: branch.setdefault(parent, {}), parents, tree)[name] = values
    return tree


def _pieces(path: Path, count: int) -> Iterator[Steps]:
    timeouts = also_terminal = 0
    with _arrays_in(path) as arrays:
        size = steps_at_once(sum(math.prod(array.shape[1:]) for array in arrays.values()))
        for start in range(0, count, size):
            rows = _nested({key: array.next_rows(size) for key, array in arrays.items()})
            rows.setdefault("timeouts", np.zeros(min(size, count - start)))
            masks = (rows[_MASKS[0]], rows[_MASKS[1]]) if rows.keys() >= set(_MASKS) else None
            yield (steps := Steps._make([*map(rows.get, _KEYS), masks]))
            timeouts += int(np.count_nonzero(steps.timeouts))
            also_terminal += int(np.logical_and(steps.terminals.ravel(), steps.timeouts.ravel()).sum())
    if 1 < timeouts == also_terminal < count:
        raise UsageError(
            f"each of its {timeouts:,} timeouts is among its terminals too, as when those are saved from "
            "`done`. Clear terminals where only the time ran out, or timeouts where the task itself ended"
        )


def open_npz(path: Path) -> Data:
    with _arrays_in(path) as arrays:
        lengths = {key: array.shape[0] for key, array in arrays.items()}
    if len(counts := set(lengths.values())) > 1:
        found = ", ".join(f"{key} {length:,}" for key, length in lengths.items())
        raise UsageError(f"its arrays differ in length: {found}. Give each a row for each step")
    return Data(count := counts.pop(), functools.partial(_pieces, path, count))
