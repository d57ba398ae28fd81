"""Sampling that favours recent rows, as WarpSAC does."""

import math

import torch
from torch import Tensor

_LEAST_WEIGHT = 0.1


def ages_by_recency(lots: Tensor, stored: Tensor, recency: int) -> Tensor:
    """Ages below `stored`, in proportion to max(0.1, 1 − age / recency), from uniform lots in [0, 1).

    The weight is a flat floor with a triangle on it, so each lot is turned into an age in closed form.
    """
    tip = (1 - _LEAST_WEIGHT) * recency + 0.5  # where the triangle ends; an age stands for the unit around it
    reach, floor = stored.clamp(max=math.ceil(tip - 0.5)), _LEAST_WEIGHT * stored
    mass = lots * (floor + reach * (tip - reach / 2) / recency)
    in_triangle = 2 * recency * (mass - floor)
    above = in_triangle / (tip + (tip**2 - in_triangle).clamp(min=0).sqrt())
    return torch.where(mass < floor, mass / _LEAST_WEIGHT, above).minimum(stored - 1).long()
