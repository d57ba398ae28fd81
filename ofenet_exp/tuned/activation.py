"""Batch norm and the activation of one OFENet layer: by activation.c where it is built, and else by torch."""

import ctypes
from typing import NamedTuple

import torch
from torch import Tensor

from ofenet_exp.tuned import native
from ofenet_exp.tuned.scratch import norm_backward, relu_backward, silu_backward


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
            self._normalised, *self._statistics = torch.native_batch_norm(
                self._values.raw,
                norm.gain,
                norm.shift,
                norm.mean,
                norm.variance,
                True,
                norm.momentum,
                norm.eps,
            )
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


class _Layer(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in (*Values._fields, *Norm._fields[:6], "inverse_std")),
        *(
            (name, ctypes.c_ssize_t)
            for name in ("stack", "raw_stride", "output_stride", "units", "batch", "silu")
        ),
        ("momentum", ctypes.c_float),
        ("eps", ctypes.c_float),
    )


class NativeActivation:
    def __init__(self, values: Values, silu: bool, norm: Norm | None, library: ctypes.PyDLL) -> None:
        stack, units, batch = values.raw.shape
        fields = {**values._asdict(), **(norm._asdict() if norm else {}), "inverse_std": torch.zeros(units)}
        self._keep_alive, self._library = fields, library
        layer = _Layer(
            **{
                name: value.data_ptr() if isinstance(value, Tensor) else value
                for name, value in fields.items()
            },
            **{"stack": stack, "units": units, "batch": batch, "silu": silu},
            raw_stride=values.raw.stride(0),
            output_stride=values.output.stride(0),
        )
        self._layer = ctypes.byref(layer)

    def forward(self) -> None:
        self._library.layer_forward(self._layer)

    def backward(self) -> None:
        self._library.layer_backward(self._layer)


def make_activation(values: Values, silu: bool, norm: Norm | None) -> TorchActivation | NativeActivation:
    library = native.library()
    return NativeActivation(values, silu, norm, library) if library else TorchActivation(values, silu, norm)
