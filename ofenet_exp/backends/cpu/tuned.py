"""The CPU's backend: subclasses with gradients by hand where there are some, and a flat optimiser for all."""

from ofenet_exp.agents.c51 import C51
from ofenet_exp.agents.crossq import CrossQ
from ofenet_exp.agents.dqn import DQN
from ofenet_exp.agents.qrdqn import QRDQN
from ofenet_exp.agents.redq import REDQ
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.agents.td7 import TD7
from ofenet_exp.agents.trpo import TRPO
from ofenet_exp.backends.blueprint import Blueprint
from ofenet_exp.backends.cpu import native
from ofenet_exp.backends.cpu.crossq import TunedCrossQ
from ofenet_exp.backends.cpu.dqn import TunedC51, TunedDQN, TunedQRDQN
from ofenet_exp.backends.cpu.features import TunedOFENet
from ofenet_exp.backends.cpu.flat_optimizers import flat_kind
from ofenet_exp.backends.cpu.linear import use_kernel
from ofenet_exp.backends.cpu.redq import TunedREDQ
from ofenet_exp.backends.cpu.sale import TunedSALE
from ofenet_exp.backends.cpu.td3 import TunedTD3
from ofenet_exp.backends.cpu.td7 import TunedTD7
from ofenet_exp.extractors.dummy import Dummy
from ofenet_exp.extractors.ofenet import OFENet
from ofenet_exp.extractors.sale import SALE
from ofenet_exp.interfaces import Agent

_BY_HAND: dict[type, type] = {
    REDQ: TunedREDQ,
    TD3: TunedTD3,
    TD7: TunedTD7,
    DQN: TunedDQN,
    C51: TunedC51,
    QRDQN: TunedQRDQN,
}
_ONLY_WITH_KERNELS: dict[type, type] = {CrossQ: TunedCrossQ}


def supports(blueprint: Blueprint) -> bool:
    (extractor, settings), optimizer = blueprint.extractor, flat_kind(*blueprint.optim)
    ablated = extractor is OFENet and not (settings["aux_loss"] and settings["block"] == "dense")
    return blueprint.device.type == "cpu" and blueprint.is_built_in and optimizer is not None and not ablated


def build(blueprint: Blueprint) -> Agent:
    (agent, settings), extractor = blueprint.agent, blueprint.extractor.kind
    unusual_network = settings.get("noisy") or settings.get("dueling") or blueprint.spaces.masked
    unusual_network = unusual_network or settings.get("last_activation") == "elu"
    by_autograd = extractor not in (Dummy, OFENet, SALE) or unusual_network
    covered = {**_BY_HAND, **(_ONLY_WITH_KERNELS if native.library() else {})}
    by_hand, optimizer = None if by_autograd else covered.get(agent), flat_kind(*blueprint.optim)
    assert optimizer
    built = blueprint.build(by_hand, {OFENet: TunedOFENet, SALE: TunedSALE}.get(extractor), optimizer)
    if agent is not TRPO:  # which needs second derivatives
        use_kernel(built)
    return built
