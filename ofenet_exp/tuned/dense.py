"""One of OFENet's densely connected branches, forward and backward by hand.

A branch's layers form one block-triangular matrix, so the input that they all read goes through a single
wide product. Each layer writes its output straight into its rows of the feature array.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ofenet_exp.tuned.flat_adam import adopt
from ofenet_exp.tuned.products import ADD, product
from ofenet_exp.tuned.scratch import Shared, norm_backward, relu_backward, silu_backward, zeros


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


class _Layer:
    """The views that one layer works on."""

    def __init__(
        self, branch: Branch, span: slice, matrix: np.ndarray, features: Shared, owner: "Pass"
    ) -> None:
        rows = slice(branch.start + span.start, branch.start + span.stop)
        self.span, self.earlier_rows = span, slice(branch.start, rows.start)
        self.raw, self.raw_gradient = owner.raw[:, span], owner.raw_gradient[:, span]
        self.output, self.output_gradient = features[:, rows], owner.gradient[:, rows]
        self.earlier, self.from_earlier = features.a[:, self.earlier_rows], matrix[span, self.earlier_rows]
        self.later_gradient, self.to_later = owner.raw_gradient.a[:, span.stop :], matrix[span.stop :, rows].T
        self.activated = self.raw.t  # what the activation read
        self.statistics: list[Tensor] = []


class Pass:
    """A branch applied to one feature array. Given `training` parameters, it uses the batch's statistics."""

    def __init__(
        self,
        branch: Branch,
        matrix: Tensor,
        features: Shared,
        gradient: Shared,
        training: Parts | None = None,
    ) -> None:
        stack, _, batch = features.a.shape
        self._branch, self._matrix, self.gradient = branch, matrix.numpy(), gradient
        self._inputs, self._from_inputs = features.a[:, : branch.start], self._matrix[:, : branch.start]
        self.raw, self.raw_gradient = zeros(stack, branch.width, batch), zeros(stack, branch.width, batch)
        self._layers = [_Layer(branch, span, self._matrix, features, self) for span in branch.spans]
        self._norms = [
            (training.gain[span], training.shift[span], branch.mean.t[span], branch.variance.t[span])
            for span in branch.spans
            if training and branch.norm
        ]

    def forward(self) -> None:
        branch = self._branch
        product(self._from_inputs, self._inputs, self.raw.a)
        for index, layer in enumerate(self._layers):
            if index:
                product(layer.from_earlier, layer.earlier, layer.raw.a, ADD)
            if self._norms and branch.norm:
                layer.activated, *layer.statistics = torch.native_batch_norm(
                    layer.raw.t, *self._norms[index], True, branch.norm.momentum or 0.0, branch.norm.eps
                )
            if branch.silu:
                torch._C._nn.silu(layer.activated, out=layer.output.t)  # type: ignore[call-arg]
            else:
                torch.clamp_min(layer.activated, 0, out=layer.output.t)
        if self._norms:
            branch.batches.a += 1

    def backward(self, inputs: slice | None, into: Parts | None = None) -> None:
        """From the gradient of the branch's own rows, add to that of the rows `inputs` and fill `into`."""
        for index in reversed(range(len(self._layers))):
            layer = self._layers[index]
            if layer.later_gradient.size:
                product(layer.to_later, layer.later_gradient, layer.output_gradient.a, ADD)
            gradient = layer.raw_gradient.t
            if self._branch.silu:
                silu_backward(layer.output_gradient.t, layer.activated, grad_input=gradient)
            else:
                relu_backward(layer.output_gradient.t, layer.activated, 0, grad_input=gradient)
            if self._norms and into:
                gain = self._norms[index][0]
                raw, into.gain[layer.span], into.shift[layer.span] = norm_backward(
                    gradient, layer.raw.t, gain, None, None, *layer.statistics, True, 0, [True] * 3
                )
                gradient.copy_(raw)
        if inputs:
            product(self._matrix[:, inputs].T, self.raw_gradient.a, self.gradient.a[:, inputs], ADD)
        if into:
            matrix = into.matrix.numpy()[None]
            product(self.raw_gradient.a, self._inputs.mT, matrix[:, :, : self._branch.start])
            for layer in self._layers[1:]:
                product(layer.raw_gradient.a, layer.earlier.mT, matrix[:, layer.span, layer.earlier_rows])
