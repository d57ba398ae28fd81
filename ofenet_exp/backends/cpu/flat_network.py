"""One network's layers in flat storage, for `MLP`."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ofenet_exp.backends.cpu.flat_optimizers import adopt, clip, rearranged
from ofenet_exp.backends.cpu.mlp import Layout
from ofenet_exp.interfaces import Optimizer


class FlatNetwork:
    def __init__(
        self,
        net: Iterable[nn.Module],
        optimizer: Optimizer,
        target: nn.Module | None = None,
        tau: float = 0.0,
    ) -> None:
        linears = [layer for layer in net if isinstance(layer, nn.Linear)]
        layout = self.layout = Layout([linears[0].in_features, *(layer.out_features for layer in linears)])
        self._optimizer = rearranged(optimizer, (1, layout.size), self._views)
        gradient = self._gradient = torch.zeros(1, layout.size)
        followers = None
        self.weights, self.gradients = layout.carve(self._optimizer.weights), layout.carve(gradient)
        if target is not None:
            followers = torch.zeros(1, layout.size)
            adopt(target.parameters(), self._views(followers))
            self.target_weights = layout.carve(followers)
        self._step = self._optimizer.stepper(gradient, target=followers if tau else None, tau=tau)

    def _views(self, flat: Tensor) -> list[Tensor]:
        return [view for m in self.layout.carve(flat).matrices for view in (m[0, :, 1:], m[0, :, 0])]

    def step(self, max_norm: float | None = None, lr_share: float = 1.0) -> None:
        """Apply `gradients`, and move the target after the weights."""
        clip(self._gradient, max_norm)
        self._optimizer.begin_step(lr_share)
        self._step()
