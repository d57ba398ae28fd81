"""A control for OFENet's gain: an agent that has as many parameters, but only wider layers."""

import bisect

import torch

from ofenet_exp.interfaces import Spaces
from ofenet_exp.runs.folder import Config
from ofenet_exp.training.assemble import build_agent

_WIDEST = 2**14


def count_parameters(config: Config, spaces: Spaces) -> int:
    with torch.device("meta") as device:
        agent = build_agent(config, spaces, device, max_transitions=1)
    return sum(parameter.numel() for parameter in agent.parameters() if parameter.requires_grad)


def matching_widths(config: Config, spaces: Spaces, wanted: int) -> list[int]:
    """The least hidden width that gives this many trainable parameters."""
    depth = len(config["agent"]["hidden"])

    def count(width: int) -> int:
        return count_parameters({**config, "agent": {**config["agent"], "hidden": [width] * depth}}, spaces)

    return [bisect.bisect_left(range(_WIDEST), wanted, lo=1, key=count)] * depth
