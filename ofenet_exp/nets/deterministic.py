"""TD3's and DDPG's actor."""

from collections.abc import Sequence

from torch import Tensor

from ofenet_exp.interfaces import Extractor
from ofenet_exp.nets.choices import Options, build_network
from ofenet_exp.nets.mlp import quiet_mlp
from ofenet_exp.nets.normalizer import NormalizingPolicy


class DeterministicPolicy(NormalizingPolicy):
    def __init__(
        self,
        extractor: Extractor,
        hidden: Sequence[int],
        action_size: int,
        normalized: Sequence[int] = (),
        network: str | type = "mlp",
        options: Options = None,
    ) -> None:
        super().__init__(extractor, normalized, hidden=list(hidden), action_size=action_size)
        self.arguments |= {"network": network, "options": options}
        sizes = extractor.state_size, hidden, action_size
        self.actor = quiet_mlp(*sizes) if network == "mlp" else build_network(network, options, *sizes)

    def forward(self, obs: Tensor) -> Tensor:
        return self.actor(self.encode(obs)).tanh()
