"""Memory that NumPy and torch share, and the arithmetic mode of the tuned path."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

P = ParamSpec("P")
R = TypeVar("R")
# Small networks are stacked into one call until their scratch reaches about this size.
STACK_BYTES = 700_000

relu_backward = torch.ops.aten.threshold_backward.grad_input
silu_backward = torch.ops.aten.silu_backward.grad_input
norm_backward = torch.ops.aten.native_batch_norm_backward.default


class Shared:
    """One piece of memory as a tensor (`t`) and as an array (`a`). Views cost time, so they are made once."""

    __slots__ = ("a", "t")

    def __init__(self, tensor: Tensor) -> None:
        self.t, self.a = tensor, tensor.numpy()

    def __getitem__(self, index: Any) -> "Shared":
        return Shared(self.t[index])


def zeros(*shape: int) -> Shared:
    return Shared(torch.zeros(shape))


def activations(stack: int, features: int, batch: int) -> Shared:
    """With the row of ones in front."""
    shared = zeros(stack, 1 + features, batch)
    shared.a[:, 0] = 1
    return shared


def stack_size(count: int, floats_each: int) -> int:
    """The largest divisor of `count` whose scratch stays in the cache."""
    fitting = max(1, min(count, STACK_BYTES // (4 * floats_each)))
    return next(size for size in range(fitting, 0, -1) if count % size == 0)


def fast_floats(function: Callable[P, R]) -> Callable[P, R]:
    """Adam's moments decay into denormal numbers, which many processors handle a hundred times slower.

    NumPy's warnings are off because the loop reports a non-finite loss itself.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        torch.set_flush_denormal(True)
        try:
            with np.errstate(all="ignore"):
                return function(*args, **kwargs)
        finally:
            torch.set_flush_denormal(False)

    return wrapper
