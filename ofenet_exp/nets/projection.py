"""Keeping weights at a fixed length, so that a rate means the same throughout training."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from ofenet_exp.interfaces.modes import modules_of
from ofenet_exp.nets.renorm import BatchRenorm

Projection = Literal["none", "weights", "weights_and_norms"]
_NORMS = (nn.BatchNorm1d, nn.LayerNorm, nn.RMSNorm, BatchRenorm)


def _to_length(length: float, *tensors: Tensor) -> None:
    """Along their last axis, taken together."""
    joined = torch.cat(tensors, -1) if len(tensors) > 1 else tensors[0]
    excess = joined.norm(dim=-1, keepdim=True).clamp_(min=1e-8)
    if length != 1:
        excess.div_(length)
    for tensor in tensors:
        tensor.div_(excess)


@torch.no_grad()
def project_weights(network: nn.Module, projection: Projection) -> None:
    """Each unit's incoming weights get length 1, and each norm's gains and shifts together √width."""
    for part in modules_of(network) if projection != "none" else ():
        weights: Any = [part.weight] if isinstance(part, nn.Linear) else ()
        norms: Any = [list(part.parameters())] if isinstance(part, _NORMS) else ()
        if hasattr(type(part), "stacks_members"):
            weights, norms = part.weights, zip(part.gains, part.shifts, strict=True)
        for weight in weights:
            _to_length(1.0, weight)
        for norm in filter(None, norms) if projection == "weights_and_norms" else ():
            _to_length(norm[0].shape[-1] ** 0.5, *norm)
