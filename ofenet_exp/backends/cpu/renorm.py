"""CrossQ's renormalised networks, forward and backward by hand. They need renorm.c."""

import ctypes
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ofenet_exp.backends.cpu import native
from ofenet_exp.backends.cpu.flat_optimizers import rearranged
from ofenet_exp.backends.cpu.products import RELU, STORE, product
from ofenet_exp.backends.cpu.scratch import Shared, activations, zeros
from ofenet_exp.interfaces import Optimizer
from ofenet_exp.nets.renorm import EPS, MOMENTUM, MOST_SCALE, MOST_SHIFT, PLAIN_PASSES, BatchRenorm

_LIMITS = {"plain_passes": PLAIN_PASSES, "most_scale": MOST_SCALE, "most_shift": MOST_SHIFT}
# From a layer's place, its width and the batch, to memory that networks may take turns in.
SharedScratch = Callable[[int, int, int], Shared]


class _Renorm(native.Arguments):
    _fields_ = (
        *native.fields(ctypes.c_void_p, "units normal gradient gain shift gain_gradient shift_gradient"),
        *native.fields(ctypes.c_void_p, "mean variance used passes"),
        *native.fields(ctypes.c_ssize_t, "width batch learning after_relu plain_passes"),
        *native.fields(ctypes.c_float, "momentum eps most_scale most_shift"),
    )


class Layer(NamedTuple):
    """A norm and the linear map after it. Rows of `weights`: gains, shifts, and the map, biases first."""

    norm: BatchRenorm
    weights: Tensor  # [2 + outputs, 1 + inputs]
    gradients: Tensor


class FlatRenormed:
    """The `renormed_mlp`s that one optimiser trains, in its order."""

    def __init__(self, nets: Iterable[nn.Module], optimizer: Optimizer) -> None:
        chains = [list(net.children()) for net in nets]
        linears = [layer for chain in chains for layer in chain if isinstance(layer, nn.Linear)]
        self._shapes = [torch.Size((2 + each.out_features, 1 + each.in_features)) for each in linears]
        gradient = torch.zeros(sum(shape.numel() for shape in self._shapes))
        flat = rearranged(optimizer, gradient.shape, self._views)
        self._begin_step, self._step = flat.begin_step, flat.stepper(gradient)
        blocks = zip(self._carve(flat.weights), self._carve(gradient), strict=True)
        self.networks = [
            [Layer(norm, *next(blocks)) for norm in chain if isinstance(norm, BatchRenorm)]
            for chain in chains
        ]

    def _carve(self, flat: Tensor) -> list[Tensor]:
        pieces = flat.split_with_sizes([shape.numel() for shape in self._shapes])
        return [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]

    def _views(self, flat: Tensor) -> list[Tensor]:
        return [view for b in self._carve(flat) for view in (b[0, 1:], b[1, 1:], b[2:, 1:], b[2:, 0])]

    def step(self) -> None:
        self._begin_step()
        self._step()


class _LayerPass:
    def __init__(self, layer: Layer, gradient: Shared, learning: bool, after_relu: bool) -> None:
        (norm, weights, gradients), (width, batch) = layer, gradient.a.shape
        units, normal = zeros(width, batch), activations(1, width, batch)[0]
        self.units, self.normal, self.gradient = units.a, normal.a, gradient.a
        self.matrix, self.matrix_gradient = weights[2:].numpy(), gradients[2:].numpy()
        tensors = {"units": units.t, "normal": normal.t[1:], "gradient": gradient.t}
        tensors |= {"gain": weights[0, 1:], "shift": weights[1, 1:], **dict(norm.named_buffers())}
        tensors |= {"gain_gradient": gradients[0, 1:], "shift_gradient": gradients[1, 1:]}
        sizes = {"width": width, "batch": batch, "learning": learning, "after_relu": after_relu}
        arguments = _Renorm(
            **tensors, **sizes, **_LIMITS, momentum=MOMENTUM, eps=EPS, used=torch.zeros(width, 4)
        )
        library = native.build().library
        assert library
        self.norm = native.KernelLayer(arguments, library.renorm_forward, library.renorm_backward)


class RenormedPass:
    """Fill `inputs`, [features, batch], first. Only a `learning` pass uses the batch's statistics."""

    def __init__(self, layers: Sequence[Layer], batch: int, learning: bool, scratch: SharedScratch) -> None:
        self._learning = learning
        self._layers = [
            _LayerPass(layer, scratch(place, len(layer.norm.mean), batch), learning, after_relu=place > 0)
            for place, layer in enumerate(layers)
        ]
        self.inputs, self._output = self._layers[0].units, zeros(len(self._layers[-1].matrix), batch).a
        self._results = [*(layer.units for layer in self._layers[1:]), self._output]

    def forward(self) -> np.ndarray:
        for layer, result in zip(self._layers, self._results, strict=True):
            layer.norm.forward()
            product(layer.matrix, layer.normal, result, STORE if result is self._output else RELU)
        return self._output

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient of the inputs, as scratch. A learning pass fills those of the weights."""
        for layer in reversed(self._layers):
            if self._learning:
                product(gradient, layer.normal.T, layer.matrix_gradient)
            gradient = product(layer.matrix[:, 1:].T, gradient, layer.gradient)
            layer.norm.backward()
        return gradient
