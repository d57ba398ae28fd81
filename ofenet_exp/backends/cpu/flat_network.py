"""Networks' layers in flat storage, for `MLP`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ofenet_exp.backends.cpu.flat_optimizers import adopt, clip, rearranged
from ofenet_exp.backends.cpu.mlp import MLP, Layout, Parts, Workspaces
from ofenet_exp.interfaces import Optimizer


class Network(NamedTuple):
    layout: Layout
    weights: Parts
    gradients: Parts | None = None

    def mlp(self, spaces: Workspaces, stack: int = 1, holder: object = None, elu: bool = False) -> MLP:
        return MLP(self.weights, spaces.get(self.layout, stack, holder), self.gradients, elu=elu)


def _layout(net: nn.Module) -> Layout:
    linears = [layer for layer in net.modules() if isinstance(layer, nn.Linear)]
    return Layout([linears[0].in_features, *(layer.out_features for layer in linears)])


class FlatNetworks:
    """The chains of linear layers that one optimiser trains, in its order, and a target's copy of them."""

    def __init__(
        self,
        nets: Iterable[nn.Module],
        optimizer: Optimizer,
        target: nn.Module | None = None,
        tau: float = 0.0,
    ) -> None:
        self._layouts = [_layout(net) for net in nets]
        gradient = self._gradient = torch.zeros(1, sum(layout.size for layout in self._layouts))
        self._optimizer = rearranged(optimizer, gradient.shape, self._views)
        parts = self._carve(self._optimizer.weights), self._carve(gradient)
        self.live = list(map(Network, self._layouts, *parts))
        followers = None if target is None else self._flatten(target)
        self.targets = [] if followers is None else self._networks(followers)
        self._step = self._optimizer.stepper(gradient, target=followers if tau else None, tau=tau)

    def _carve(self, flat: Tensor) -> list[Parts]:
        pieces = flat.split_with_sizes([layout.size for layout in self._layouts], dim=1)
        return list(map(Layout.carve, self._layouts, pieces))

    def _views(self, flat: Tensor) -> list[Tensor]:
        matrices = [matrix[0] for parts in self._carve(flat) for matrix in parts.matrices]
        return [view for matrix in matrices for view in (matrix[:, 1:], matrix[:, 0])]

    def _flatten(self, copy: nn.Module) -> Tensor:
        flat = torch.zeros_like(self._gradient)
        adopt(copy.parameters(), self._views(flat))
        return flat

    def _networks(self, flat: Tensor) -> list[Network]:
        return list(map(Network, self._layouts, self._carve(flat)))

    def adopt_copy(self, copy: nn.Module) -> Sequence[Network]:
        """Lay out one more copy of the networks, which nothing here moves."""
        return self._networks(self._flatten(copy))

    def step(self, max_norm: float | None = None, lr_share: float = 1.0) -> None:
        """Apply the gradients, and move the target after the weights."""
        clip(self._gradient, max_norm)
        self._optimizer.begin_step(lr_share)
        self._step()
