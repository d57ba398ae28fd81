"""`precision=bfloat16`: which products are hidden ones, and their form in torch."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from ofenet_exp.extractors.branches import DenseBranch
from ofenet_exp.interfaces import Agent, Extractor, Policy
from ofenet_exp.nets.ensemble import CriticEnsemble
from ofenet_exp.nets.hyperspherical import Hyperspherical
from ofenet_exp.nets.mlp import halved_product
from ofenet_exp.nets.optimizer import Optimizer
from ofenet_exp.nets.q_network import QNetwork

# A narrower layer may well give values, actions or a prediction, and costs little in any case.
LEAST_UNITS = 64


class _HalvedForward:
    def __init__(self, layer: Any) -> None:
        self.layer = layer

    def __call__(self, x: Tensor) -> Tensor:
        weight, bias = self.layer.weight, self.layer.bias
        if type(self.layer) is nn.Linear:
            return halved_product(x, weight) if bias is None else halved_product(x, weight) + bias
        product = self.layer._conv_forward(x.bfloat16(), weight.bfloat16(), None).float()
        return product if bias is None else product + bias[:, None, None]


def _linears(module: nn.Module) -> list[nn.Linear]:
    return [part for part in module.modules() if isinstance(part, nn.Linear)]


def _hidden_layers(module: nn.Module) -> Iterator[nn.Module]:
    """Of each network that an agent, its policy or its extractor holds: the wide layers, but for the last."""
    holds_networks = isinstance(module, Agent | Policy | Extractor | nn.ModuleList)
    if holds_networks or any(isinstance(part, Optimizer) for part in vars(module).values()):
        yield from (layer for part in module.children() for layer in _hidden_layers(part))
    elif type(module) is DenseBranch:
        yield from _linears(module)
    else:
        parts: list[Any] = list(module.modules())
        streams: list[Any] = [part.advantage for part in parts if isinstance(part, QNetwork)]
        streams += [head for part in parts if isinstance(part, Hyperspherical) for head in part.heads]
        last = [layer for stream in (module, *streams) for layer in _linears(stream)[-1:]]
        yield from (x for x in _linears(module) if x.out_features >= LEAST_UNITS and x not in last)
        yield from (part for part in parts if isinstance(part, nn.Conv2d))


def halve_hidden_products(agent: Agent) -> None:
    for layer in _hidden_layers(agent):
        own: Any = vars(layer)
        if type(layer) in (nn.Linear, nn.Conv2d) and "forward" not in own:
            own |= {"halved": True, "forward": _HalvedForward(layer)}
    for critics in agent.modules():
        if isinstance(critics, CriticEnsemble):
            critics.halved = True
