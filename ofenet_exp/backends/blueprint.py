"""What a backend is asked to build, and what its agents have in common."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import nn

from ofenet_exp.interfaces import Agent, Extractor, Settings, Setup, Spaces
from ofenet_exp.modes import settled
from ofenet_exp.nets.optimizer import Optimizer
from ofenet_exp.nets.team import build_extractor


class Part(NamedTuple):
    kind: Any
    settings: Settings

    @property
    def is_built_in(self) -> bool:
        """A user's subclass is not, since it may have changed anything."""
        return self.kind.__module__.startswith("ofenet_exp.")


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

    @property
    def is_built_in(self) -> bool:
        return self.agent.is_built_in and self.extractor.is_built_in

    def build(
        self,
        agent: Callable[..., Agent] | None = None,
        extractor: Callable[..., Extractor] | None = None,
        optimizer: type[Optimizer] = Optimizer,
    ) -> Agent:
        """The agent on autograd, unless a backend gives its own subclasses.

        Weights are drawn on the CPU, so that a seed starts from the same ones on every device.
        """
        optimizers = functools.partial(optimizer, *self.optim)
        sizes = (self.num_envs, self.max_transitions)
        setup = Setup(self.spaces, optimizers, self.device, *sizes, self.graphed, self.is_built_in)
        features = settled(build_extractor(extractor or self.extractor.kind, setup, self.extractor.settings))
        return (agent or self.agent.kind)(setup, features, **self.agent.settings).to(self.device)


class WithScratch(nn.Module):
    """The attributes that `allocate` sets hold addresses in memory, so a copy allocates its own."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._own_attributes = {*vars(self), "_own_attributes"}
        self.allocate()

    def allocate(self) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in self._own_attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.allocate()
