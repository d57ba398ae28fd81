"""Layers worked by hand. Each object serves one pass, and keeps what its step back needs.

`backward` may overwrite the gradient that it is given. It returns the input's, which only has to be right
in the columns `wanted`, if any, and then the parameters' if it `learns`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, empty, empty_like

from ofenet_exp.backends.cpu.native import kernels

PLAIN, RELU, ELU, TANH, SILU = range(5)  # as in vector.h
LAYER, ROOT_MEAN_SQUARE, LENGTH, AVERAGE = range(4)  # as in norms.c
EVERY = range(2**30)  # of an input's columns
Gradients = tuple[Any, Sequence[Tensor | None]]


def _expect(width: int, weight: Tensor | None) -> None:
    if weight is not None and weight.shape[-1] != width:
        raise RuntimeError(f"a layer for {weight.shape[-1]} entries was given {width}")


class Layer:
    parameters: Sequence[Tensor | None] = ()
    members: Tensor | None = None  # those of an ensemble that it stands for, if not all
    activation = PLAIN
    takes: Sequence[int] = ()  # the activations that it can apply in the same pass
    repeatable = True  # whether another pass would give the same, and change nothing

    def forward(self, *inputs: Any) -> Any:
        raise NotImplementedError

    def backward(self, gradient: Any, learns: bool, wanted: range | None) -> Gradients:
        raise NotImplementedError

    def _gradients(self, learns: bool) -> list[Any]:
        if self.members is None:
            return [empty_like(p) if learns and p is not None else None for p in self.parameters]
        count = self.members.shape[0]
        return [empty(count, *p.shape[1:]) if learns and p is not None else None for p in self.parameters]


class Linear(Layer):
    """An ensemble's weight has a leading axis. With `halved`, the products' operands are bfloat16."""

    takes = (RELU, ELU, TANH)

    def __init__(self, weight: Tensor, bias: Tensor | None, halved: bool, members: Tensor | None = None):
        self.parameters, self.halved, self.members = (weight, bias), halved, members
        self._weight = weight

    def forward(self, x: Tensor) -> Tensor:
        *stack, units, _ = self._weight.shape
        _expect(x.shape[-1], self._weight)
        y = empty(*(stack if self.members is None else self.members.shape), x.shape[-2], units)
        kernels.linear((self.activation, self.halved, x, *self.parameters, y, self.members))
        self._x, self._y = x, y if self.activation else None
        return y

    def backward(self, gradient: Tensor, learns: bool, wanted: range | None) -> Gradients:
        to_x, own = None if wanted is None else empty(self._x.shape), self._gradients(learns)
        tensors = self._x, self._weight, self._y, gradient, to_x, *own, self.members
        span = (0, 0) if wanted is None else (wanted.start, wanted.stop)
        kernels.linear_back((self.activation, self.halved, *span, False, *tensors))
        return to_x, own


class BatchNorm(Layer):
    """`running` is the mean, the variance and the count of passes. `limits` make it renormalise."""

    takes = (RELU, SILU)

    def __init__(
        self,
        gain: Tensor | None = None,
        shift: Tensor | None = None,
        running: Sequence[Tensor | None] = (None, None, None),
        training: bool = False,
        momentum: float = 0.0,
        eps: float = 0.0,
        limits: Sequence[float] = (0, 0, 0),
    ) -> None:
        self.parameters, self._running, self.repeatable = (gain, shift), running, not training
        self._numbers = momentum, eps, *limits

    def forward(self, x: Tensor, out: Tensor | None = None, column: int = 0) -> Tensor:
        """It may write into a wider `out`, from this column on. The gradient then is that of all `out`."""
        rows, width = x.shape
        _expect(width, self.parameters[0])
        if rows == 1 and not self.repeatable:
            raise ValueError("batch norm needs more than one row in training mode")
        out, self._how = empty(rows, width) if out is None else out, (not self.repeatable, column)
        self._x, self._kept = x, empty(8, (width + 15) // 16 * 16)
        tensors = x, out, self._kept, *self.parameters, *self._running
        kernels.batch_norm((self.activation, *self._how, *self._numbers, *tensors))
        return out

    def backward(self, gradient: Tensor, learns: bool, wanted: range | None) -> Gradients:
        to_x, own = empty(self._x.shape), self._gradients(learns)
        kernels.batch_norm_back((self.activation, *self._how, self._x, gradient, self._kept, to_x, *own))
        return to_x, own


class RowNorm(Layer):
    takes = (RELU, ELU, TANH)

    def __init__(
        self,
        kind: int,
        eps: float,
        gain: Tensor | None = None,
        shift: Tensor | None = None,
        members: Tensor | None = None,
    ) -> None:
        self.parameters, self._kind, self._eps, self.members = (gain, shift), kind, eps, members

    def forward(self, x: Tensor) -> Tensor:
        _expect(x.shape[-1], self.parameters[0])
        y, kept = empty(x.shape), empty(*x.shape[:-1], 2)
        kernels.row_norm((self._kind, self.activation, self._eps, x, y, kept, *self.parameters, self.members))
        self._tensors = x, y if self.activation else None, kept, self.parameters[0]
        return y

    def backward(self, gradient: Tensor, learns: bool, wanted: range | None) -> Gradients:
        own = self._gradients(learns)
        numbers = self._kind, self.activation, self._eps
        kernels.row_norm_back((*numbers, *self._tensors, gradient, *own, self.members))
        return gradient, own


class Drop(Layer):
    """In place, after a linear layer or its ReLU. A layer norm that follows would undo any rescaling."""

    repeatable = False

    def __init__(self, rate: float, rescales: bool = True) -> None:
        self._rate, self._scale = rate, 1 / (1 - rate) if rescales else 1.0

    def forward(self, x: Tensor) -> Tensor:
        self._seed = torch.randint(2**62, ())
        return self.backward(x, False, EVERY)[0]

    def backward(self, gradient: Tensor, learns: bool, wanted: range | None) -> Gradients:
        kernels.drop((self._rate, self._scale, gradient, self._seed))
        return gradient, ()


class Dense(Layer):
    """OFENet's branch. Each layer reads the one array of features, and writes its own columns of it."""

    def __init__(self, pairs: Sequence[tuple[Linear, BatchNorm]]) -> None:
        self._pairs, self.repeatable = pairs, all(norm.repeatable for _, norm in pairs)
        self.parameters = [p for pair in pairs for layer in pair for p in layer.parameters]
        self._weights: list[Any] = [linear.parameters[0] for linear, _ in pairs]

    def forward(self, *inputs: Tensor) -> Tensor:
        rows, self._widths = len(inputs[0]), [x.shape[1] for x in inputs]
        features, column = empty(rows, sum(self._widths) + sum(w.shape[0] for w in self._weights)), 0
        for x, width in zip(inputs, self._widths, strict=True):
            features.narrow(1, column, width).copy_(x)
            column += width
        for (linear, norm), weight in zip(self._pairs, self._weights, strict=True):
            _expect(column, weight)
            raw = empty(rows, weight.shape[0])
            kernels.linear((PLAIN, linear.halved, features, *linear.parameters, raw, None))
            norm.forward(raw, features, column)
            column += weight.shape[0]
        self._features = features
        return features

    def backward(self, gradient: Tensor, learns: bool, wanted: range | None) -> Gradients:
        own: list[Any] = []
        start = sum(self._widths) if wanted is None else wanted.start
        for (linear, norm), weight in zip(self._pairs[::-1], self._weights[::-1], strict=True):
            (to_raw, of_norm), of_linear = norm.backward(gradient, learns, EVERY), linear._gradients(learns)
            tensors = self._features, weight, None, to_raw, gradient, *of_linear, None
            kernels.linear_back((PLAIN, linear.halved, start, EVERY.stop, True, *tensors))
            own[:0] = *of_linear, *of_norm
        return gradient.narrow(1, 0, sum(self._widths)).split_with_sizes(self._widths, 1), own


class Squash(Layer):
    """From the actor's output and the noise, to the action and its log-probability."""

    def __init__(self, least_log_std: float, most_log_std: float) -> None:
        self._bounds = least_log_std, most_log_std

    def forward(self, output: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        action, log_prob = empty(noise.shape), empty(noise.shape[0])
        self._tensors = output, noise, action
        kernels.squash((*self._bounds, *self._tensors, log_prob))
        return action, log_prob

    def backward(self, gradient: Sequence[Tensor], learns: bool, wanted: range | None) -> Gradients:
        to_output = empty(self._tensors[0].shape)
        kernels.squash_back((*self._bounds, *self._tensors, *gradient, to_output))
        return (to_output, None), ()
