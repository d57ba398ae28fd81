"""The most that bfloat16 products could give REDQ + OFENet, from those that take most of its time."""

import time
from collections.abc import Callable

from benchmarks.training_speed import ratios, spread

_BATCH, _FEATURES, _WIDTH = 256, 513, 256
_CALLS = 100


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    for _ in range(_CALLS):
        work()
    return time.perf_counter() - began


def main(rounds: int) -> None:
    import torch
    from ofenet_exp.backends.cpu.products import product

    if not (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()):
        print("bfloat16: not measured, since this processor has no instructions for it.")
        return
    torch.set_num_threads(1)
    x, hidden = torch.randn(_FEATURES, _BATCH), torch.randn(_WIDTH, _BATCH)
    first, second = torch.randn(_WIDTH, _FEATURES), torch.randn(_WIDTH, _WIDTH)
    # A critic's update: forward through both layers, back through the second, and both layers' gradients.
    pairs = [(first, x), (second, hidden), (second.T, hidden), (hidden, hidden.T), (hidden, x.T)]
    exact = [(a.numpy(), b.numpy(), torch.empty(len(a), b.shape[1]).numpy()) for a, b in pairs]
    halved = [(a.bfloat16(), b.bfloat16()) for a, b in pairs]
    ways = {
        "float32": lambda: [product(*operands) for operands in exact],
        "with operands and results in bfloat16 already": lambda: [a @ b for a, b in halved],
        "converted from float32 and back": lambda: [(a.bfloat16() @ b.bfloat16()).float() for a, b in pairs],
    }
    turns = [[_seconds(way) for way in ways.values()] for _ in range(rounds + 1)][1:]
    plain, *others = map(list, zip(*turns, strict=True))
    for name, seconds in zip(list(ways)[1:], others, strict=True):
        print(f"A critic's products in bfloat16, {name}: {spread(ratios(plain, seconds))} times as fast")
