"""Whether a task's first observations are in units that float32, and a network, can work with."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ofenet_exp.envs.parallel import Moment

_TINY, _LARGE, _HUGE = 1e-5, 1e4, 1e6
_FEWEST_LEVELS = 4  # of float32, that an entry's changes have to span


def _leaves(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Without pictures and discrete parts."""
    if isinstance(value, Moment):
        value = tuple(value.observations)
    if isinstance(value, Mapping | tuple):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(part, f"{name}[{key!r}]")
    elif (array := np.asarray(value)).dtype.kind == "f" or (
        array.ndim and array.dtype.kind in "iu" and array.itemsize > 1
    ):
        yield name, array.astype(float).ravel()


def _are_sound(rows: Sequence[np.ndarray]) -> bool:
    """Other faults have messages of their own."""
    return len(set(map(len, rows))) == 1 and bool((np.abs(rows) <= np.finfo(np.float32).max).all())


class Readings:
    """Each entry's values in some observations."""

    def __init__(self, observations: Sequence[Any]) -> None:
        by_name = defaultdict(list)
        for name, values in (leaf for each in observations for leaf in _leaves(each, "observation")):
            by_name[name].append(values)
        tables = {name: np.array(rows) for name, rows in by_name.items() if _are_sound(rows)}
        self._names = [f"{name}[{at}]" for name, table in tables.items() for at in range(table.shape[1])]
        facts = [(abs(t).max(0), np.ptp(t, 0), (t != t.astype(np.float32)).any(0)) for t in tables.values()]
        self._size, self._spread, rounded = np.concatenate([np.empty((3, 0)), *facts], 1)
        self._rounded = rounded > 0
        self._shows = self._spread >= _FEWEST_LEVELS * np.spacing(self._size.astype(np.float32))

    def are_doubtful(self) -> bool:
        """Whether more observations are needed to judge them."""
        may_be_lost = self._rounded & ((self._size >= _LARGE) | ~self._shows.any())
        return bool(may_be_lost.any() or self.extreme_units())

    def lost_in_float32(self) -> str | None:
        lost = self._rounded & (self._spread > 0) & ~self._shows
        if not (lost := lost & ((self._size >= _LARGE) | ~self._shows.any())).any():
            return None
        at = lost.argmax()
        return (
            f"{self._names[at]} is about {self._size[at]:.3g} and varies by {self._spread[at]:.3g}, which "
            "float32 cannot hold. Subtract its offset in the task or a wrapper, or cast it to float32 there "
            "if that does not matter."
        )

    def extreme_units(self) -> str | None:
        largest = self._size.max(initial=0)
        if largest >= _HUGE:
            return f"{self._names[self._size.argmax()]} reaches {largest:.3g}"
        return f"its observations stay below {largest:.3g}" if 0 < largest < _TINY else None
