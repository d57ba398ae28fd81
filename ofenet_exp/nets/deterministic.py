"""TD3's and DDPG's actor."""

from collections.abc import Sequence

from torch import Tensor

from ofenet_exp.interfaces import Extractor
from ofenet_exp.nets.mlp import mlp
from ofenet_exp.nets.normalizer import NormalizingPolicy


class DeterministicPolicy(NormalizingPolicy):
    def __init__(
        self, extractor: Extractor, hidden: Sequence[int], action_size: int, normalized: Sequence[int] = ()
    ) -> None:
        super().__init__(extractor, normalized, hidden=list(hidden), action_size=action_size)
        self.actor = mlp(extractor.state_size, hidden, action_size, small_output=True)

    def forward(self, obs: Tensor) -> Tensor:
        return self.actor(self.encode(obs)).tanh()
