"""A stack of ReLU networks, forward and backward by hand."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.tuned.scratch import Shared, activations, norm_backward, relu_backward, zeros

_LAYER_NORM_EPS = 1e-5
# Leaving out the silent units pays for its copies in a large layer with this many of them.
_SKIP_MIN_WEIGHTS = 8192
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

    def __init__(self, stack: int, width: int, batch: int) -> None:
        self.with_ones = activations(stack, width, batch)
        self.units = self.with_ones[:, 1:]
        self.gradient = zeros(stack, width, batch)
        self.dropped = np.zeros(0, np.int64)
        self.norm: tuple[Tensor, ...] = ()


class Workspace:
    """Networks of one shape that take turns can share this, and then it stays in the cache."""

    def __init__(self, layout: Layout, stack: int, batch: int) -> None:
        self.hidden = [Hidden(stack, width, batch) for width in layout.widths[1:-1]]
        self.output = zeros(stack, layout.widths[-1], batch).a
        widest = max(layout.widths[1:])
        self.spare = [zeros(widest * max(batch, 1 + max(layout.widths))).a for _ in range(3)]


class MLP:
    """Dropout and layer norm need a stack of one."""

    def __init__(
        self, weights: Parts, workspace: Workspace, gradients: Parts | None = None, dropout: float = 0.0
    ) -> None:
        self._space, self._dropout, self._gradients = workspace, dropout, gradients
        self._matrices = [matrix.numpy() for matrix in weights.matrices]
        self._matrix_gradients = [matrix.numpy() for matrix in gradients.matrices] if gradients else []
        self._gains, self._shifts = ([part[0, :, None] for part in parts] for parts in weights[1:])
        self._last_column = weights.matrices[-1][:, :, 1:].mT
        alone = len(workspace.output) == 1 and not self._gains and not dropout
        self._may_skip = [alone and matrix[0].size >= _SKIP_MIN_WEIGHTS for matrix in self._matrices]

    def forward(self, x: np.ndarray) -> np.ndarray:
        """The result is scratch, valid until the workspace's next use."""
        self._input = x
        for index, layer in enumerate(self._space.hidden):
            np.matmul(self._matrices[index], x, out=layer.units.a)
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
                torch.mul(normal, self._gains[index], out=layer.units.t[0]).add_(self._shifts[index])
            layer.with_ones.t.relu_()
            x = layer.with_ones.a
        return np.matmul(self._matrices[-1], x, out=self._space.output)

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
        if self._may_skip[-2] and not gradient.all():
            samples = np.flatnonzero(gradient)
            total[:, samples] += matrix[0].T @ self._to_first_layer_for(samples, gradient)
            return
        gradient, active = self._to_first_layer(gradient, to_weights=False)
        for member in np.matmul((matrix if active is None else matrix[:, active]).mT, gradient):
            total += member

    def _to_first_layer_for(self, samples: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Under a minimum, each critic matters for only some of the samples."""
        hidden = self._space.hidden
        result = torch.mul(self._last_column[0], torch.from_numpy(gradient[0].take(samples, axis=1)))
        for index in reversed(range(len(hidden))):
            units = hidden[index].units.a[0].take(samples, axis=1, mode="wrap")
            relu_backward(result, torch.from_numpy(units), 0, grad_input=result)
            if index:
                result = torch.from_numpy(self._matrices[index][0, :, 1:].T @ result.numpy())
        return result.numpy()

    def _to_first_layer(self, gradient: np.ndarray, to_weights: bool) -> tuple[np.ndarray, np.ndarray | None]:
        hidden, active = self._space.hidden, None
        for index in range(len(hidden), 0, -1):
            matrix, below = self._matrices[index], hidden[index - 1]
            if to_weights:
                self._weight_gradient(index, gradient, below.with_ones.a, active)
            if index == len(hidden) and gradient.shape[1] == 1:  # BLAS is slow at an outer product
                torch.mul(self._last_column, torch.from_numpy(gradient), out=below.gradient.t)
            else:
                matrix = matrix if active is None else self._rows(matrix, active, spare=1)
                np.matmul(matrix[:, :, 1:].mT, gradient, out=below.gradient.a)
            gradient, active = self._through_activation(index - 1, to_weights)
        return gradient, active

    def _through_activation(self, index: int, to_weights: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """The gradient before the ReLU. A unit that was silent for the whole batch has none, and is left out."""
        layer = self._space.hidden[index]
        relu_backward(layer.gradient.t, layer.units.t, 0, grad_input=layer.gradient.t)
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
            np.matmul(gradient, x.mT, out=whole)
        else:
            whole.fill(0)
            whole[:, active] = np.matmul(gradient, x.mT, out=self._spare(2, len(active), x.shape[1]))
