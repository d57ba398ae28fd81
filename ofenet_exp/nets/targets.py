"""Target networks."""

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

from ofenet_exp.interfaces.modes import modules_of

Network = TypeVar("Network", bound=nn.Module)


def frozen_copy(network: Network) -> Network:
    return copy.deepcopy(network).requires_grad_(False)


def _floats_of(network: nn.Module) -> list[Tensor]:
    tensors = (
        t for part in modules_of(network) for t in (*part._parameters.values(), *part._buffers.values())
    )
    return list(dict.fromkeys(t for t in tensors if t is not None and t.is_floating_point()))


@torch.no_grad()
def follow(target: nn.Module, network: nn.Module, tau: float) -> None:
    """Move the target's weights and running statistics this share of the way to the network's."""
    torch._foreach_lerp_(_floats_of(target), _floats_of(network), tau)
