"""What a backend is asked to build."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ofenet_exp.backends.precision import halve_hidden_products
from ofenet_exp.basics.owners import is_built_in
from ofenet_exp.interfaces import Agent, Settings, Setup, Spaces
from ofenet_exp.interfaces.modes import settled
from ofenet_exp.nets.optimizer import Optimizer
from ofenet_exp.nets.team import build_extractor


class Part(NamedTuple):
    kind: Any
    settings: Settings

    @property
    def is_built_in(self) -> bool:
        return is_built_in(self.kind)


@dataclass(frozen=True)
class Blueprint:
    agent: Part
    extractor: Part
    optim: Part
    spaces: Spaces
    device: torch.device
    num_envs: int
    max_transitions: int
    graphed: bool = False
    halved: bool = False  # whether the operands of hidden products are bfloat16

    @property
    def is_built_in(self) -> bool:
        return self.agent.is_built_in and self.extractor.is_built_in

    def build(self, optimizer: type[Optimizer] = Optimizer) -> Agent:
        """Weights are drawn on the CPU, so that a seed starts from the same ones on every device."""
        optimizers = functools.partial(optimizer, *self.optim)
        sizes = (self.num_envs, self.max_transitions)
        setup = Setup(self.spaces, optimizers, self.device, *sizes, self.graphed, self.is_built_in)
        features = settled(build_extractor(self.extractor.kind, setup, self.extractor.settings))
        agent = self.agent.kind(setup, features, **self.agent.settings).to(self.device)
        if self.halved:
            halve_hidden_products(agent)
        return agent
