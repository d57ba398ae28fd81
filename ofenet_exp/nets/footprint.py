"""The memory that a network takes while it learns, without building it."""

from collections.abc import Sequence
from itertools import pairwise

_FLOAT = 4
_COPIES = 5  # the weights, their gradient, Adam's two moments, and a target


def mlp_bytes(widths: Sequence[int], rows: int) -> int:
    """`widths` run from the input to the output, and a batch has `rows`."""
    weights = sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))
    return _FLOAT * (_COPIES * weights + 2 * rows * sum(widths))
