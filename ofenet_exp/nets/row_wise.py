"""Which networks give a row the same outputs whatever else is in its batch."""

from torch import nn

from ofenet_exp.nets.batch_normed import Residual
from ofenet_exp.nets.ensemble import CriticEnsemble, Members
from ofenet_exp.nets.hyperspherical import Block, Gain, Hyperspherical, UnitLength

_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ParameterList, Members)
_LAYERS = (nn.Linear, nn.ReLU, nn.LayerNorm, nn.RMSNorm, nn.Identity, Gain, UnitLength)
_ROW_WISE = {*_CONTAINERS, *_LAYERS, CriticEnsemble, Residual, Hyperspherical, Block}


def is_row_wise(network: nn.Module) -> bool:
    """By exact types, since any other module may read the batch's statistics."""
    return all(type(module) in _ROW_WISE for module in network.modules())
