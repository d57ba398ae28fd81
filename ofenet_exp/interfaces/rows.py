"""A table that only grows, in a form that a checkpoint can store a piece at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Rows:
    """Rows `start` to `stop`, numbered from the first ever written. A row never changes once written."""

    start: int
    stop: int
    pieces: Callable[[int], Iterator[Tensor]]  # the rows from a given number to `stop`, in order
