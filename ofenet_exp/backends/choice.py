"""Which backend builds an agent: a graph on a GPU, fast forms on a CPU, or autograd alone."""

from collections.abc import Callable
from typing import NamedTuple

from ofenet_exp.backends.blueprint import Blueprint
from ofenet_exp.backends.cpu import native
from ofenet_exp.backends.cpu.descent import KernelOptimizer
from ofenet_exp.backends.cpu.tuned import tune
from ofenet_exp.backends.cuda import gpu, steps
from ofenet_exp.interfaces import Agent

GRAPHED, FELL_BACK = "cuda_graph", "cuda, eager"


class Built(NamedTuple):
    agent: Agent
    backend: str  # the name of what computes its updates
    graphs: steps.GraphedSteps | None = None


def build_agent(blueprint: Blueprint, backend: str, warn: Callable[[str], None]) -> Built:
    if backend != "autograd" and (card := gpu.gpu_of(blueprint.device)):
        return _on_gpu(blueprint, card, backend == GRAPHED, warn)
    if backend == GRAPHED:
        warn("backend=cuda_graph needs a GPU; it is not used here.")
    if backend == "autograd" or blueprint.device.type != "cpu":
        return Built(blueprint.build(), "autograd")
    if not native.library():
        return Built(blueprint.build(), native.WITHOUT_KERNELS)
    tune(agent := blueprint.build(KernelOptimizer))
    return Built(agent, "tuned")


def _on_gpu(blueprint: Blueprint, card: gpu.Gpu, required: bool, warn: Callable[[str], None]) -> Built:
    eager = "It runs eagerly, which is slower than a CUDA graph: {}."
    if obstacle := steps.obstacle(blueprint):
        never_graphed = blueprint.agent.is_built_in and not blueprint.agent.kind.graph_safe
        if required or not never_graphed:
            warn(eager.format(obstacle))
        return Built(blueprint.build(), "autograd")
    agent = steps.build(blueprint)
    if steps.has_buffer_on_host(agent):
        warn(eager.format("its replay buffer needs over half of the GPU's free memory, so it is on the host"))
        return Built(agent, "cuda, buffer on the host")
    return Built(agent, GRAPHED, steps.GraphedSteps(agent, card, blueprint.num_envs, required, warn))
