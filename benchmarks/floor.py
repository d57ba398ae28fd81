"""The least time that a step can take: its dense matrix work, at the best rate that this machine shows."""

import time
from itertools import pairwise
from typing import Any


def _products(widths: list[int]) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(widths))


def step_flops(config: dict[str, Any], obs: int, actions: int) -> float:
    """Only the gradients that the algorithm needs are counted."""
    agent, extractor = config["agent"], config["extractor"]
    layers, units = extractor.get("layers", 0), extractor.get("units", 0)
    added, among_layers = layers * units, units * units * layers * (layers - 1) // 2
    z, z_sa, first = obs + added, obs + actions + 2 * added, agent["hidden"][0]
    state_branch = obs * added + among_layers
    action_branch = (z + actions) * added + among_layers
    actor, critic = _products([z, *agent["hidden"], 2 * actions]), _products([z_sa, *agent["hidden"], 1])

    critic_update = (
        2 * (state_branch + action_branch)
        + actor
        + agent["n_target_critics"] * critic
        + agent["n_critics"] * (3 * critic - z_sa * first)
    )
    actor_update = (
        (3 * actor - z * first)
        + (action_branch + actions * added + among_layers)
        + agent["n_critics"] * (2 * critic - z * first)
    )
    total = agent["batch_size"] * (agent["utd"] * critic_update + actor_update)
    if added:
        forward = state_branch + action_branch + z_sa * extractor["target_dim"]
        to_inputs = 2 * among_layers + added * added + (z_sa - obs) * extractor["target_dim"]
        total += extractor["updates_per_step"] * extractor["batch_size"] * (2 * forward + to_inputs)
    return 2.0 * total


def matrix_rate(seconds: float, device: str) -> float:
    """FLOP/s of a large float32 product, by the fastest of torch's BLAS, NumPy's and our kernel."""
    import torch

    from ofenet_exp.backends.cpu import layers, native

    size = 1024 if device == "cpu" else 8192
    a, b, out = (torch.randn(size, size, device=device) for _ in range(3))
    products = [lambda: torch.mm(a, b, out=out)[0, 0].item()]
    if device == "cpu":
        products.append(lambda: a.numpy() @ b.numpy())
        if native.library():
            products.append(lambda: layers.Linear(b, None, halved=False).forward(a))
    rates = []
    for product in products:
        product()
        began, count = time.perf_counter(), 0
        while time.perf_counter() - began < seconds / len(products):
            product()
            count += 1
        rates.append(2 * size**3 * count / (time.perf_counter() - began))
    return max(rates)
