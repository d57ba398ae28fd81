"""An optimiser's `minimize`, with gradients from autograd but one clip and one step for all of them."""

import torch
from torch import Tensor

from ofenet_exp.nets.optimizer import Optimizer
from ofenet_exp.tuned.flat_optimizers import clip, flat_optimizer
from ofenet_exp.tuned.scratch import fast_floats


class FlatStep:
    """Every parameter must have a part in the loss."""

    def __init__(self, optimizer: Optimizer) -> None:
        self._parameters = optimizer.parameters
        self._sizes = [parameter.numel() for parameter in self._parameters]
        self._optimizer = flat_optimizer(optimizer, [sum(self._sizes)], self._views)
        self._gradient = torch.zeros(sum(self._sizes))
        self._gradients, self._step = self._views(self._gradient), self._optimizer.stepper(self._gradient)

    def _views(self, flat: Tensor) -> list[Tensor]:
        return [piece.view_as(p) for piece, p in zip(flat.split(self._sizes), self._parameters, strict=True)]

    @fast_floats
    def minimize(self, loss: Tensor, max_norm: float | None = None, lr_share: float = 1.0) -> None:
        torch._foreach_copy_(self._gradients, torch.autograd.grad(loss, self._parameters))
        clip(self._gradient, max_norm)
        self._optimizer.begin_step(lr_share)
        self._step()
