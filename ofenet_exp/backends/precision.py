"""`precision=bfloat16`: which products are hidden ones, and their form in torch."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from ofenet_exp.extractors.branches import DenseBranch
from ofenet_exp.interfaces import Agent, Extractor, Policy
from ofenet_exp.nets.ensemble import CriticEnsemble
from ofenet_exp.nets.mlp import halved_product

# A narrower layer may well give values, actions or a prediction, and costs little in any case.
LEAST_UNITS = 64


class _HalvedForward:
    def __init__(self, layer: nn.Linear) -> None:
        self.layer = layer

    def __call__(self, x: Tensor) -> Tensor:
        product, bias = halved_product(x, self.layer.weight), self.layer.bias
        return product if bias is None else product + bias


def _hidden_layers(module: nn.Module) -> Iterator[nn.Module]:
    """Of each network that an agent, its policy or its extractor holds: the wide layers, but for the last."""
    holds_networks = isinstance(module, Agent | Policy | Extractor | nn.ModuleList)
    if holds_networks or any(hasattr(part, "minimize") for part in vars(module).values()):
        yield from (layer for part in module.children() for layer in _hidden_layers(part))
        return
    linears = [part for part in module.modules() if isinstance(part, nn.Linear)]
    yield from (
        linears if type(module) is DenseBranch else (x for x in linears[:-1] if x.out_features >= LEAST_UNITS)
    )


def halve_hidden_products(agent: Agent) -> None:
    for layer in _hidden_layers(agent):
        own: Any = vars(layer)
        if type(layer) is nn.Linear and "forward" not in own:
            own |= {"halved": True, "forward": _HalvedForward(layer)}
    for critics in agent.modules():
        if isinstance(critics, CriticEnsemble):
            critics.halved = True
