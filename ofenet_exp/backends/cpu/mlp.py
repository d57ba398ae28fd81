"""A stack of ReLU or ELU networks, forward and backward by hand."""

import functools
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ofenet_exp.backends.cpu.elu import make_elu
from ofenet_exp.backends.cpu.layer_norm import Operands, make_layer_norm
from ofenet_exp.backends.cpu.products import ADD, GATE, RELU, STORE, product
from ofenet_exp.backends.cpu.scratch import Shared, activations, zeros

_LAYER_NORM_EPS = 1e-5
# With this many weights, leaving samples out of a backward pass pays for gathering the rest.
_LARGE_NETWORK = 16_000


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
    return (size * np.random.random(np.random.poisson(-size * math.log1p(-rate)))).astype(np.intp)


class Hidden:
    """The scratch of one hidden layer."""

    def __init__(self, with_ones: Shared, gradient: Shared, normal: Callable[[], Shared]) -> None:
        self.with_ones, self.units, self.gradient = with_ones, with_ones[:, 1:], gradient
        self.dropped = np.zeros(0, np.int64)
        self.normal = normal  # made only for a layer norm


class Workspace(NamedTuple):
    hidden: list[Hidden]
    output: np.ndarray


class Workspaces:
    """Networks that take turns work in the same memory, which then stays in the cache."""

    def __init__(self, batch: int) -> None:
        self.batch = batch
        self._activations = functools.cache(
            lambda holder, layer, stack, width: activations(stack, width, batch)
        )
        self._zeros = functools.cache(lambda purpose, *shape: zeros(*shape))

    def get(self, layout: Layout, stack: int = 1, holder: object = None) -> Workspace:
        """A `holder` keeps its activations until its backward pass, whatever runs in between."""
        hidden = [
            Hidden(
                self._activations(holder, layer, stack, width),
                self._zeros(layer, stack, width, self.batch),
                functools.partial(self._zeros, (holder, layer), width, self.batch),
            )
            for layer, width in enumerate(layout.widths[1:-1])
        ]
        return Workspace(hidden, zeros(stack, layout.widths[-1], self.batch).a)


class MLP:
    """Dropout and layer norm need ReLU and a stack of one."""

    def __init__(
        self,
        weights: Parts,
        workspace: Workspace,
        gradients: Parts | None = None,
        dropout: float = 0.0,
        elu: bool = False,
    ) -> None:
        self._space, self._dropout = workspace, dropout
        self._matrices = [matrix.numpy() for matrix in weights.matrices]
        self._matrix_gradients = [matrix.numpy() for matrix in gradients.matrices] if gradients else []
        # Layer norm ignores dropout's rescaling of its input, except through its epsilon.
        self._norms = [
            make_layer_norm(
                Operands(
                    *(layer.units.t[0], layer.gradient.t[0], layer.normal().t),
                    *(weights.gains[index][0], weights.shifts[index][0]),
                    gradients.gains[index][0] if gradients else None,
                    gradients.shifts[index][0] if gradients else None,
                    _LAYER_NORM_EPS * (1 - dropout) ** 2,
                )
            )
            for index, layer in enumerate(workspace.hidden if weights.gains else ())
        ]
        self._elus = [
            list(map(make_elu, layer.units.t, layer.gradient.t)) for layer in workspace.hidden if elu
        ]
        self._transposed = [matrix[:, :, 1:].mT for matrix in self._matrices]
        alone = workspace.output.shape[:2] == (1, 1) and not (self._norms or dropout or elu)
        self._may_choose_samples = alone and sum(matrix.size for matrix in self._matrices) >= _LARGE_NETWORK

    def forward(self, x: np.ndarray) -> np.ndarray:
        """The result is scratch, valid until the workspace's next use."""
        self._input = x
        for index, layer in enumerate(self._space.hidden):
            product(self._matrices[index], x, layer.units.a, STORE if self._norms or self._elus else RELU)
            for elu in self._elus[index] if self._elus else ():
                elu.forward()
            if self._dropout:
                layer.dropped = dropped_positions(layer.units.a.size, self._dropout)
                self._drop(layer.units, layer.dropped)
            if self._norms:
                self._norms[index].forward()
            x = layer.with_ones.a
        return product(self._matrices[-1], x, self._space.output)

    def _drop(self, values: Shared, positions: np.ndarray) -> None:
        values.a.reshape(-1)[positions] = 0
        if not self._norms:
            values.t.mul_(1 / (1 - self._dropout))

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        """From the gradient of the last output, fill those of the weights. Returns as `back_to_first`."""
        for index in reversed(range(len(self._space.hidden))):
            product(gradient, self._space.hidden[index].with_ones.a.mT, self._matrix_gradients[index + 1])
            gradient = self._back_through(index, gradient)
        product(gradient, self._input.mT, self._matrix_gradients[0])
        return gradient

    def back_to_first(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient of the first linear map's result, as scratch."""
        for index in reversed(range(len(self._space.hidden))):
            gradient = self._back_through(index, gradient)
        return gradient

    def to_inputs(self, first: np.ndarray, rows: slice, out: np.ndarray, finish: int = STORE) -> None:
        """From what `back_to_first` gave, the gradient of these rows of the input."""
        product(self._matrices[0][:, :, rows].mT, first, out, finish)

    def add_input_gradient(self, gradient: np.ndarray, first_row: int, total: np.ndarray) -> None:
        """Add to `total` the gradient of the inputs from `first_row` on, summed over the stack."""
        transposed = self._matrices[0][:, :, first_row:].mT
        if self._may_choose_samples and not gradient.all():
            samples = np.flatnonzero(gradient)
            # NumPy gathers far faster than it scatters, so the other samples read a last column of zeros.
            result = np.zeros((1, len(total), len(samples) + 1), np.float32)
            product(transposed, self._back_for(samples, gradient), result[:, :, :-1])
            columns = np.full(total.shape[1], len(samples))
            columns[samples] = np.arange(len(samples))
            total += result[0].take(columns, axis=1, mode="wrap")
            return
        for weights, member in zip(transposed, self.back_to_first(gradient), strict=True):
            product(weights, member, total, ADD)

    def _back_through(self, index: int, gradient: np.ndarray) -> np.ndarray:
        """From the gradient of the next linear map's result, that of this hidden layer's."""
        layer = self._space.hidden[index]
        finish = STORE if self._elus else GATE
        product(self._transposed[index + 1], gradient, layer.gradient.a, finish, layer.units.a)
        for elu in self._elus[index] if self._elus else ():
            elu.backward()
        if self._norms:
            self._norms[index].backward()
        if self._dropout:
            self._drop(layer.gradient, layer.dropped)
        return layer.gradient.a

    def _back_for(self, samples: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Under a minimum, each critic matters for only some of the samples."""
        gradient = gradient.take(samples, axis=2)
        for index, layer in reversed(list(enumerate(self._space.hidden))):
            shape = (1, layer.units.a.shape[1], len(samples))
            gate = layer.gradient.a.reshape(-1)[: math.prod(shape)].reshape(shape)
            layer.units.a.take(samples, axis=2, out=gate, mode="wrap")
            gradient = product(self._transposed[index + 1], gradient, gate, GATE)
        return gradient
