"""Batch norm and the activation of one OFENet layer: by activation.c where it is built, and else by torch."""

import ctypes
from typing import NamedTuple

import torch
from torch import Tensor

from ofenet_exp.backends.cpu import native
from ofenet_exp.backends.cpu.scratch import norm_backward, relu_backward, silu_backward


class Values(NamedTuple):
    """Each is [stack, units, batch]."""

    raw: Tensor
    raw_gradient: Tensor
    output: Tensor
    output_gradient: Tensor


class Norm(NamedTuple):
    """Batch norm in training mode."""

    gain: Tensor
    shift: Tensor
    mean: Tensor
    variance: Tensor
    gain_gradient: Tensor
    shift_gradient: Tensor
    momentum: float
    eps: float


class TorchActivation:
    def __init__(self, values: Values, silu: bool, norm: Norm | None) -> None:
        self._values, self._silu, self._norm = values, silu, norm
        self._normalised = values.raw

    def forward(self) -> None:
        if norm := self._norm:
            operands = norm.gain, norm.shift, norm.mean, norm.variance, True, norm.momentum, norm.eps
            self._normalised, *self._statistics = torch.native_batch_norm(self._values.raw, *operands)
        if self._silu:
            torch.ops.aten.silu.out(self._normalised, out=self._values.output)
        else:
            torch.clamp_min(self._normalised, 0, out=self._values.output)

    def backward(self) -> None:
        raw, gradient, _, incoming = self._values
        if self._silu:
            silu_backward(incoming, self._normalised, grad_input=gradient)
        else:
            relu_backward(incoming, self._normalised, 0, grad_input=gradient)
        if norm := self._norm:
            gradient[:], norm.gain_gradient[:], norm.shift_gradient[:] = norm_backward(
                gradient, raw, norm.gain, None, None, *self._statistics, True, 0, [True] * 3
            )


class _Layer(native.Arguments):
    _fields_ = (
        *native.fields(ctypes.c_void_p, "raw raw_gradient output output_gradient"),
        *native.fields(ctypes.c_void_p, "gain shift mean variance gain_gradient shift_gradient inverse_std"),
        *native.fields(ctypes.c_ssize_t, "stack raw_stride output_stride units batch silu"),
        *native.fields(ctypes.c_float, "momentum eps"),
    )


def make_activation(values: Values, silu: bool, norm: Norm | None) -> native.Layer:
    if not (library := native.library()):
        return TorchActivation(values, silu, norm)
    stack, units, batch = values.raw.shape
    arguments = _Layer(
        **values._asdict(),
        **(norm._asdict() if norm else {}),
        inverse_std=torch.zeros(units),
        stack=stack,
        raw_stride=values.raw.stride(0),
        output_stride=values.output.stride(0),
        units=units,
        batch=batch,
        silu=silu,
    )
    return native.KernelLayer(arguments, library.layer_forward, library.layer_backward)
