"""A critic's layer norm and ReLU, in place: by layer_norm.c where it is built, and else by torch."""

import ctypes
from typing import NamedTuple

import torch
from torch import Tensor

from ofenet_exp.backends.cpu import native
from ofenet_exp.backends.cpu.scratch import norm_backward


class Operands(NamedTuple):
    units: Tensor  # [width, batch]
    gradient: Tensor  # of the units, after the ReLU's own step back
    normal: Tensor  # scratch of the same shape, which lasts from forward to backward
    gain: Tensor
    shift: Tensor
    gain_gradient: Tensor | None
    shift_gradient: Tensor | None
    eps: float


class TorchLayerNorm:
    """Each column is a sample, so batch norm over the rows is layer norm."""

    def __init__(self, operands: Operands) -> None:
        self._operands = operands

    def forward(self) -> None:
        units, _, raw, gain, shift, _, _, eps = self._operands
        raw.copy_(units)
        self._normal, *self._statistics = torch.native_batch_norm(raw, None, None, None, None, True, 0, eps)
        torch.mul(self._normal, gain[:, None], out=units).add_(shift[:, None]).relu_()

    def backward(self) -> None:
        _, gradient, raw, gain, _, gain_gradient, shift_gradient, _ = self._operands
        if gain_gradient is not None:
            torch.sum(gradient, 1, out=shift_gradient)
            torch.sum(self._normal.mul_(gradient), 1, out=gain_gradient)
        gradient.mul_(gain[:, None])
        wanted = [True, False, False]
        gradient.copy_(norm_backward(gradient, raw, None, None, None, *self._statistics, True, 0, wanted)[0])


class _LayerNorm(native.Arguments):
    _fields_ = (
        *native.fields(ctypes.c_void_p, "units gradient normal inverse_std sums gain shift"),
        *native.fields(ctypes.c_void_p, "gain_gradient shift_gradient"),
        *native.fields(ctypes.c_ssize_t, "width batch"),
        *native.fields(ctypes.c_float, "eps"),
    )


def make_layer_norm(operands: Operands) -> native.Layer:
    if not (library := native.library()):
        return TorchLayerNorm(operands)
    width, batch = operands.units.shape
    scratch = {"inverse_std": torch.zeros(batch), "sums": torch.zeros(2, batch)}
    arguments = _LayerNorm(**operands._asdict(), **scratch, width=width, batch=batch)
    return native.KernelLayer(arguments, library.layer_norm_forward, library.layer_norm_backward)
