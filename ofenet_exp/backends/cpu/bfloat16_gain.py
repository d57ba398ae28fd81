"""Whether bfloat16 pays on this processor. Its flags do not tell, since some run the instructions slowly."""

import functools
import time
import timeit

import torch

from ofenet_exp.backends.cpu import native
from ofenet_exp.backends.cpu.layers import Linear
from ofenet_exp.nets.mlp import halved_product

_LEAST_GAIN = 1.1


def note_on_bfloat16(by_kernels: bool) -> str | None:
    """From timing one product of a critic's size both ways."""
    x, weight = torch.ones(256, 512), torch.ones(256, 512)
    if by_kernels and native.build().library:
        ways = [Linear(weight, None, halved).forward for halved in (False, True)]
    else:
        ways = [lambda x: x @ weight.T, lambda x: halved_product(x, weight)]
    turns = [
        [timeit.timeit(functools.partial(way, x), timer=time.process_time, number=1) for way in ways]
        for _ in range(7)
    ]
    plain, halved = map(min, zip(*turns, strict=True))
    if plain >= _LEAST_GAIN * halved:
        return None
    return (
        f"precision=bfloat16 gains nothing on this processor: a product takes {halved / plain:.1f} times "
        "as long as in float32. It pays on a GPU, and on a CPU with fast instructions for it."
    )
