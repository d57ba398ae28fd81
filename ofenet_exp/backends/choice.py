"""Which backend builds an agent. Each offers `supports` and `build`, and autograd takes the rest."""

from collections.abc import Callable

from ofenet_exp.backends.blueprint import Blueprint
from ofenet_exp.backends.cpu import native, tuned
from ofenet_exp.backends.cuda import graph
from ofenet_exp.interfaces import Agent


def build_agent(blueprint: Blueprint, backend: str, warn: Callable[[str], None]) -> tuple[Agent, str]:
    """The agent, and the name of the backend that computes its updates."""
    if backend == "cuda_graph":
        if graph.supports(blueprint):
            return graph.build(blueprint, warn), backend
        warn(f"backend=cuda_graph needs {graph.NEEDS}; it is not used here.")
    if backend != "autograd" and tuned.supports(blueprint):
        return tuned.build(blueprint), "tuned" if native.library() else native.WITHOUT_KERNELS
    return blueprint.build(), "autograd"
