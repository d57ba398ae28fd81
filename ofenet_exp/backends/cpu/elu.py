"""A hidden layer's ELU, in place: by elu.c where it is built, and else by torch."""

import ctypes

import torch
from torch import Tensor

from ofenet_exp.backends.cpu import native


class TorchElu:
    def __init__(self, units: Tensor, gradient: Tensor) -> None:
        self._units, self._gradient = units, gradient

    def forward(self) -> None:
        torch.nn.functional.elu_(self._units)

    def backward(self) -> None:
        self._gradient.mul_(self._units.clamp(max=0).add_(1))


class _Elu(native.Arguments):
    _fields_ = (*native.fields(ctypes.c_void_p, "units gradient"), *native.fields(ctypes.c_ssize_t, "size"))


def make_elu(units: Tensor, gradient: Tensor) -> native.Layer:
    """Both are contiguous, and of one size."""
    if not (library := native.library()):
        return TorchElu(units, gradient)
    arguments = _Elu(units=units, gradient=gradient, size=units.numel())
    return native.KernelLayer(arguments, library.elu_forward, library.elu_backward)
