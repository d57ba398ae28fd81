"""QR-DQN (Dabney et al. 2018): DQN with quantiles of the return, at the fixed levels (i + 0.5) / N."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ofenet_exp.agents.dqn import DQN
from ofenet_exp.interfaces import Extractor, Inherited, Many, Setup


def quantile_losses(quantiles: Tensor, targets: Tensor) -> Tensor:
    """The quantile Huber loss over all pairs: summed over the quantiles, and averaged over the targets."""
    count = quantiles.shape[1]
    levels = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    quantiles, targets = torch.broadcast_tensors(quantiles[:, :, None], targets[:, None])
    weights = torch.where(targets < quantiles, 1 - levels, levels)
    return (weights * F.huber_loss(quantiles, targets, reduction="none")).mean(2).sum(1)


class QRDQN(DQN):
    graph_safe = True

    def __init__(
        self, setup: Setup, extractor: Extractor, *, quantiles: Many = 50, **settings: Inherited
    ) -> None:
        self.head = {"outputs": quantiles}
        super().__init__(setup, extractor, **settings)

    def losses(
        self, taken: Tensor, reward: Tensor, discount: Tensor, following: Tensor
    ) -> tuple[Tensor, Tensor]:
        losses = quantile_losses(taken, reward + discount * following)
        return losses, losses
