"""Matrix products with their activation: by product.c where it is built, and else by NumPy's BLAS."""

import numpy as np
import torch

from ofenet_exp.backends.cpu import native
from ofenet_exp.backends.cpu.scratch import relu_backward

STORE, ADD, RELU, GATE = range(4)  # as in product.c


def product(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, finish: int = STORE, gate: np.ndarray | None = None
) -> np.ndarray:
    """`a @ b` into `out`: stored, added, through a ReLU, or kept only where `gate` is positive.

    Without a `gate`, what `out` held before is the gate.
    """
    if (library := native.library()) and library.product(a, b, out, out if gate is None else gate, finish):
        return out
    if finish == GATE and gate is None:
        gate = out.copy()
    if finish == ADD:
        out += a @ b
    elif a.shape[-1] == 1:  # BLAS is slow at an outer product
        np.multiply(a, b, out=out)
    else:
        np.matmul(a, b, out=out)
    if finish == RELU and out.size < 2048:  # NumPy starts sooner, and torch is faster over many elements
        np.maximum(out, 0, out=out)
    elif finish == RELU:
        torch.from_numpy(out).relu_()
    elif finish == GATE:
        result = torch.from_numpy(out)
        relu_backward(result, torch.from_numpy(gate), 0, grad_input=result)
    return out
