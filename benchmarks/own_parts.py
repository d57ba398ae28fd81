"""What a user's own classes cost, against the built-in ones that do the same."""

import torch
from torch import Tensor

from benchmarks.side_by_side import compare, with_words
from ofenet_exp.agents.redq import REDQ
from ofenet_exp.extractors.ofenet import OFENet
from ofenet_exp.interfaces import Extractor, Setup
from ofenet_exp.nets.heads import Scalar


class EmptyAgent(REDQ):
    pass


class EmptyExtractor(OFENet):
    pass


class OwnTarget(REDQ):
    def next_value(self, values: Tensor) -> Tensor:
        return values.mean(0) - 0.75 * values.std(0)


class OwnLoss(Scalar):
    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        return torch.nn.functional.huber_loss(outputs, target.expand_as(outputs), reduction="none")


class OwnExtractor(Extractor):
    """It does as little as `dummy`, so any difference is the agent's."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.state_size = setup.spaces.obs_size
        self.state_action_size = self.state_size + setup.spaces.action_size

    def encode(self, obs: Tensor) -> Tensor:
        return obs

    def encode_action(self, z: Tensor, action: Tensor) -> Tensor:
        return torch.cat([z, action], -1)


_EMPTY = f"agent._target_={__name__}.EmptyAgent extractor._target_={__name__}.EmptyExtractor"
_SAC, _REDQ = "agent=sac extractor=dummy", "agent=redq extractor=ofenet"
WORKLOADS = {
    "SAC + OFENet, empty subclasses": ("agent=sac", _EMPTY),
    "REDQ + OFENet, empty subclasses": (_REDQ, _EMPTY),
    "SAC, own target": (_SAC, f"agent._target_={__name__}.OwnTarget"),
    "SAC, own loss": (_SAC, f"agent.head={__name__}.OwnLoss"),
    "REDQ + OFENet, own loss": (_REDQ, f"agent.head={__name__}.OwnLoss"),
    "SAC, own extractor": (_SAC, f"extractor._target_={__name__}.OwnExtractor"),
    "SAC, backend=autograd": (_SAC, "backend=autograd"),
}


def main(rounds: int) -> None:
    pairs = {name: (with_words(base), with_words(base, own)) for name, (base, own) in WORKLOADS.items()}
    compare(pairs, ("built in", "own"), rounds)
