"""`agent.reset_every`: the networks, their targets and their optimisers start again, and the buffer stays."""

import dataclasses

import torch

from ofenet_exp.backends.blueprint import Blueprint
from ofenet_exp.interfaces import Agent
from ofenet_exp.nets.normalizer import Normalizer
from ofenet_exp.nets.optimizer import Optimizer
from ofenet_exp.training.state import stateful_parts


def reset_networks(agent: Agent, blueprint: Blueprint) -> None:
    """In place, to the weights of an agent that is built anew.

    What has learned from the data and not from values stays: normalisers, and an extractor with its own loss.
    """
    kept: list[torch.nn.Module] = [module for module in agent.modules() if isinstance(module, Normalizer)]
    kept += [] if agent.extractor.trained_by_agent else [agent.extractor]
    prefixes = tuple(f"{name}." for name, part in agent.named_modules(remove_duplicate=False) if part in kept)
    fresh = dataclasses.replace(blueprint, device=torch.device("cpu"), max_transitions=1).build().state_dict()
    agent.load_state_dict(agent.state_dict() | {k: v for k, v in fresh.items() if not k.startswith(prefixes)})
    kept_optimizers = [part for module in kept for part in stateful_parts(module).values()]
    for part in stateful_parts(agent).values():
        if isinstance(part, Optimizer) and part not in kept_optimizers:
            part.reset()
