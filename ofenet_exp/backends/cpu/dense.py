"""One of OFENet's densely connected branches, forward and backward by hand.

A branch's layers form one block-triangular matrix, so the input that they all read goes through a single
wide product. Each layer writes its output straight into its rows of the feature array.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ofenet_exp.backends.cpu.activation import Norm, Values, make_activation
from ofenet_exp.backends.cpu.flat_optimizers import adopt
from ofenet_exp.backends.cpu.native import Layer
from ofenet_exp.backends.cpu.products import ADD, product
from ofenet_exp.backends.cpu.scratch import Shared, zeros


class Parts(NamedTuple):
    matrix: Tensor
    gain: Tensor  # empty without batch norm
    shift: Tensor


class Branch:
    """The shape of a DenseBranch, and its batch norm's running statistics."""

    def __init__(self, module: Any) -> None:
        layers = list(module.layers)
        linear, norm, activation = layers[0]
        self.units, self.count = linear.out_features, len(layers)
        self.start = 1 + linear.in_features  # its first row in the feature array
        self.width = self.units * self.count
        self.silu = isinstance(activation, nn.SiLU)
        self.norm = norm if isinstance(norm, nn.BatchNorm1d) else None
        self.spans = [slice(at, at + self.units) for at in range(0, self.width, self.units)]
        self._shape = (self.width, self.start + self.width - self.units)
        self._sizes = [self._shape[0] * self._shape[1], *[self.width if self.norm else 0] * 2]
        self.size = sum(self._sizes)
        if self.norm:
            self.mean, self.variance = zeros(self.width), zeros(self.width)
            self.batches = Shared(torch.zeros(self.count, dtype=torch.long))
            for index, ((_, norm, _), span) in enumerate(zip(layers, self.spans, strict=True)):
                adopt(norm.buffers(), [self.mean.t[span], self.variance.t[span], self.batches.t[index]])

    def carve(self, flat: Tensor) -> Parts:
        matrix, gain, shift = flat.split_with_sizes(self._sizes)
        return Parts(matrix.view(self._shape), gain, shift)

    def parameter_views(self, parts: Parts) -> list[Tensor]:
        views = []
        for span in self.spans:
            views += [parts.matrix[span, 1 : self.start + span.start], parts.matrix[span, 0]]
            views += [parts.gain[span], parts.shift[span]] if self.norm else []
        return views

    def fold(self, parts: Parts, into: Tensor) -> None:
        """With its running statistics, batch norm is just another linear map."""
        assert self.norm
        scale = parts.gain.numpy() / np.sqrt(self.variance.a + self.norm.eps)
        torch.mul(parts.matrix, torch.from_numpy(scale[:, None]), out=into)
        into.numpy()[:, 0] += parts.shift.numpy() - scale * self.mean.a


class _Layer(NamedTuple):
    """The views that one layer works on."""

    span: slice  # its rows of the matrix
    earlier_rows: slice
    earlier: np.ndarray  # the outputs of the layers before it
    raw: np.ndarray
    raw_gradient: np.ndarray
    output_gradient: np.ndarray
    from_earlier: np.ndarray
    to_later: np.ndarray
    later_gradient: np.ndarray
    activation: Layer


class Pass:
    """A branch applied to one feature array.

    Given its parameters and their gradients as `learning`, it uses the batch's statistics and fills the
    gradients.
    """

    def __init__(
        self,
        branch: Branch,
        matrix: Tensor,
        features: Shared,
        gradient: Shared,
        learning: tuple[Parts, Parts] | None = None,
    ) -> None:
        stack, _, batch = features.a.shape
        self._branch, self._learning = branch, learning
        self._matrix, self._gradient = matrix.numpy(), gradient.a
        self._inputs, self._from_inputs = features.a[:, : branch.start], self._matrix[:, : branch.start]
        raw, raw_gradient = zeros(stack, branch.width, batch), zeros(stack, branch.width, batch)
        self._raw, self._raw_gradient = raw.a, raw_gradient.a
        self._layers = []
        for span in branch.spans:
            rows = slice(branch.start + span.start, branch.start + span.stop)
            earlier_rows = slice(branch.start, rows.start)
            values = Values(raw.t[:, span], raw_gradient.t[:, span], features.t[:, rows], gradient.t[:, rows])
            layer = _Layer(
                span,
                earlier_rows,
                earlier=features.a[:, earlier_rows],
                raw=raw.a[:, span],
                raw_gradient=raw_gradient.a[:, span],
                output_gradient=gradient.a[:, rows],
                from_earlier=self._matrix[span, earlier_rows],
                to_later=self._matrix[span.stop :, rows].T,
                later_gradient=raw_gradient.a[:, span.stop :],
                activation=make_activation(values, branch.silu, self._norm(span)),
            )
            self._layers.append(layer)

    def _norm(self, span: slice) -> Norm | None:
        branch = self._branch
        if not (self._learning and branch.norm):
            return None
        weights, gradients = self._learning
        return Norm(
            *(weights.gain[span], weights.shift[span], branch.mean.t[span], branch.variance.t[span]),
            *(gradients.gain[span], gradients.shift[span], branch.norm.momentum or 0.0, branch.norm.eps),
        )

    def forward(self) -> None:
        product(self._from_inputs, self._inputs, self._raw)
        for layer in self._layers:
            if layer.earlier.size:
                product(layer.from_earlier, layer.earlier, layer.raw, ADD)
            layer.activation.forward()
        if self._learning and self._branch.norm:
            self._branch.batches.a += 1

    def backward(self, inputs: slice | None) -> None:
        """From the gradient of the branch's own rows, add to that of the rows `inputs`."""
        for layer in reversed(self._layers):
            if layer.later_gradient.size:
                product(layer.to_later, layer.later_gradient, layer.output_gradient, ADD)
            layer.activation.backward()
        if inputs:
            product(self._matrix[:, inputs].T, self._raw_gradient, self._gradient[:, inputs], ADD)
        if self._learning:
            matrix = self._learning[1].matrix.numpy()
            product(self._raw_gradient[0], self._inputs[0].T, matrix[:, : self._branch.start])
            for layer in self._layers[1:]:
                product(layer.raw_gradient[0], layer.earlier[0].T, matrix[layer.span, layer.earlier_rows])
