"""A stack of ReLU networks, forward and backward by hand."""

import functools
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.tuned.products import ADD, GATE, RELU, STORE, product
from ofenet_exp.tuned.scratch import Shared, activations, norm_backward, zeros

_LAYER_NORM_EPS = 1e-5
# Leaving out the silent units pays for its copies in a large layer with this many of them.
_SKIP_MIN_WEIGHTS = 16_000
_SKIP_MIN_SHARE = 0.15


class Parts(NamedTuple):
    matrices: list[Tensor]  # [members, outputs, 1 + inputs]
    gains: list[Tensor]  # [members, outputs]
    shifts: list[Tensor]


class Layout:
    """Where a network's parameters lie in its row of flat storage."""

    def __init__(self, widths: Sequence[int], layer_norm: bool = False) -> None:
        self.widths = list(widths)
        self._matrices = [(outputs, 1 + inputs) for inputs, outputs in pairwise(widths)]
        self._sizes = [math.prod(shape) for shape in self._matrices] + self.widths[1:-1] * 2 * layer_norm
        self.size = sum(self._sizes)

    def carve(self, flat: Tensor) -> Parts:
        pieces, count = flat.split_with_sizes(self._sizes, dim=1), len(self._matrices)
        matrices = [piece.unflatten(1, shape) for piece, shape in zip(pieces, self._matrices, strict=False)]
        norms = list(pieces[count:])
        return Parts(matrices, norms[: len(norms) // 2], norms[len(norms) // 2 :])


def dropped_positions(size: int, rate: float) -> np.ndarray:
    """A Poisson number of uniform picks hits each position independently, at a cost that follows the rate."""
    return np.random.randint(size, size=np.random.poisson(-size * math.log1p(-rate)))


class Hidden:
    """The scratch of one hidden layer."""

    def __init__(self, with_ones: Shared, gradient: Shared) -> None:
        self.with_ones, self.units, self.gradient = with_ones, with_ones[:, 1:], gradient
        self.dropped = np.zeros(0, np.int64)
        self.norm: tuple[Tensor, ...] = ()


class Workspace(NamedTuple):
    hidden: list[Hidden]
    output: np.ndarray
    spare: list[np.ndarray]


class Workspaces:
    """Networks that take turns work in the same memory, which then stays in the cache."""

    def __init__(self, batch: int) -> None:
        self._batch = batch
        self._activations = functools.cache(
            lambda holder, layer, stack, width: activations(stack, width, batch)
        )
        self._untouched = functools.cache(lambda purpose, size: np.empty(size, np.float32))
        self._zeros = functools.cache(lambda purpose, *shape: zeros(*shape))

    def get(self, layout: Layout, stack: int = 1, holder: object = None) -> Workspace:
        """A `holder` keeps its activations until its backward pass, whatever runs in between."""
        hidden = [
            Hidden(
                self._activations(holder, layer, stack, width), self._zeros(layer, stack, width, self._batch)
            )
            for layer, width in enumerate(layout.widths[1:-1])
        ]
        room = (1 + max(layout.widths)) * max(self._batch, *layout.widths[1:])
        spare = [self._untouched(number, room) for number in range(3)]
        return Workspace(hidden, zeros(stack, layout.widths[-1], self._batch).a, spare)


class MLP:
    """Dropout and layer norm need a stack of one."""

    def __init__(
        self, weights: Parts, workspace: Workspace, gradients: Parts | None = None, dropout: float = 0.0
    ) -> None:
        self._space, self._dropout, self._gradients = workspace, dropout, gradients
        self._matrices = [matrix.numpy() for matrix in weights.matrices]
        self._matrix_gradients = [matrix.numpy() for matrix in gradients.matrices] if gradients else []
        self._gains, self._shifts = ([part[0, :, None] for part in parts] for parts in weights[1:])
        self._transposed = [matrix[:, :, 1:].mT for matrix in self._matrices]
        alone = len(workspace.output) == 1 and not self._gains and not dropout
        self._may_skip = [alone and matrix[0].size >= _SKIP_MIN_WEIGHTS for matrix in self._matrices]

    def forward(self, x: np.ndarray) -> np.ndarray:
        """The result is scratch, valid until the workspace's next use."""
        self._input = x
        for index, layer in enumerate(self._space.hidden):
            product(self._matrices[index], x, layer.units.a, STORE if self._gains else RELU)
            if self._dropout:
                layer.dropped = dropped_positions(layer.units.a.size, self._dropout)
                self._drop(layer.units, layer.dropped)
            if self._gains:
                # Each column is a sample, so batch norm over the rows is layer norm.
                raw = layer.units.t[0].clone()
                normal, *statistics = torch.native_batch_norm(
                    raw, None, None, None, None, True, 0, _LAYER_NORM_EPS
                )
                layer.norm = raw, normal, *statistics
                torch.mul(normal, self._gains[index], out=layer.units.t[0]).add_(self._shifts[index]).relu_()
            x = layer.with_ones.a
        return product(self._matrices[-1], x, self._space.output)

    def _drop(self, values: Shared, positions: np.ndarray) -> None:
        values.a.reshape(-1)[positions] = 0
        values.t.mul_(1 / (1 - self._dropout))

    def backward(self, gradient: np.ndarray) -> None:
        """From the gradient of the last output, fill those of the weights."""
        gradient, active = self._to_first_layer(gradient, to_weights=True)
        self._weight_gradient(0, gradient, self._input, active)

    def add_input_gradient(self, gradient: np.ndarray, first_row: int, total: np.ndarray) -> None:
        """Add to `total` the gradient of the inputs from `first_row` on, summed over the stack."""
        matrix = self._matrices[0][:, :, first_row:]
        if any(self._may_skip) and not gradient.all():
            samples = np.flatnonzero(gradient)
            gradient = self._to_first_layer_for(samples, gradient)
            total[:, samples] += product(matrix.mT, gradient, self._spare(2, len(total), len(samples)))[0]
            return
        gradient, active = self._to_first_layer(gradient, to_weights=False)
        for weights, member in zip(matrix if active is None else matrix[:, active], gradient, strict=True):
            product(weights.T, member, total, ADD)

    def _to_first_layer_for(self, samples: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Under a minimum, each critic matters for only some of the samples."""
        gradient = gradient.take(samples, axis=2)
        for index, layer in reversed(list(enumerate(self._space.hidden))):
            shape = (1, layer.units.a.shape[1], len(samples))
            gate = layer.units.a.take(samples, axis=2, out=self._spare(0, *shape[1:]), mode="wrap")
            result = layer.gradient.a.reshape(-1)[: gate.size].reshape(shape)
            gradient = product(self._transposed[index + 1], gradient, result, GATE, gate)
        return gradient

    def _to_first_layer(self, gradient: np.ndarray, to_weights: bool) -> tuple[np.ndarray, np.ndarray | None]:
        hidden, active = self._space.hidden, None
        for index in range(len(hidden), 0, -1):
            transposed, below = self._transposed[index], hidden[index - 1]
            if to_weights:
                self._weight_gradient(index, gradient, below.with_ones.a, active)
            if active is not None:
                transposed = self._rows(self._matrices[index], active, spare=1)[:, :, 1:].mT
            product(transposed, gradient, below.gradient.a, GATE, below.units.a)
            gradient, active = self._before_activation(index - 1, to_weights)
        return gradient, active

    def _before_activation(self, index: int, to_weights: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """A unit that was silent for the whole batch has no gradient, and is left out of the products."""
        layer = self._space.hidden[index]
        if self._gains:
            self._through_norm(index, to_weights)
        if self._dropout:
            self._drop(layer.gradient, layer.dropped)
        if self._may_skip[index]:
            active = np.flatnonzero(layer.units.a[0] @ layer.with_ones.a[0, 0])
            if len(active) <= (1 - _SKIP_MIN_SHARE) * layer.units.a.shape[1]:
                return self._rows(layer.gradient.a, active, spare=0), active
        return layer.gradient.a, None

    def _through_norm(self, index: int, to_weights: bool) -> None:
        layer = self._space.hidden[index]
        gradient, (raw, normal, mean, inverse_std) = layer.gradient.t[0], layer.norm
        if to_weights and self._gradients:
            torch.sum(gradient, 1, out=self._gradients.shifts[index][0])
            torch.sum(normal.mul_(gradient), 1, out=self._gradients.gains[index][0])
        gradient.mul_(self._gains[index])
        wanted = [True, False, False]
        gradient.copy_(norm_backward(gradient, raw, None, None, None, mean, inverse_std, True, 0, wanted)[0])

    def _spare(self, number: int, rows: int, columns: int) -> np.ndarray:
        return self._space.spare[number][: rows * columns].reshape(1, rows, columns)

    def _rows(self, array: np.ndarray, rows: np.ndarray, spare: int) -> np.ndarray:
        return array.take(rows, axis=1, out=self._spare(spare, len(rows), array.shape[2]), mode="clip")

    def _weight_gradient(
        self, index: int, gradient: np.ndarray, x: np.ndarray, active: np.ndarray | None
    ) -> None:
        whole = self._matrix_gradients[index]
        if active is None:
            product(gradient, x.mT, whole)
        else:
            whole.fill(0)
            whole[:, active] = product(gradient, x.mT, self._spare(2, len(active), x.shape[1]))
