"""QR-DQN (Dabney et al. 2018): DQN with quantiles of the return, at the fixed levels (i + 0.5) / N."""

from torch import Tensor

from ofenet_exp.agents.dqn import DQN
from ofenet_exp.interfaces import Extractor, Inherited, Many, Setup
from ofenet_exp.nets.heads import quantile_losses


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
