"""Which path an agent's updates take. Whatever is not covered here stays with autograd."""

from collections.abc import Callable
from typing import Any, cast

from ofenet_exp.agents.redq import REDQ
from ofenet_exp.extractors.branches import DenseBranch
from ofenet_exp.extractors.dummy import Dummy
from ofenet_exp.extractors.ofenet import OFENet
from ofenet_exp.interfaces import Agent
from ofenet_exp.tuned import flat_adam, native
from ofenet_exp.tuned.cuda_graph import Graphed
from ofenet_exp.tuned.features import TunedOFENet
from ofenet_exp.tuned.redq import TunedREDQ


def optimizers_of(agent: Agent) -> list[Any]:
    parts = (part for module in agent.modules() for part in vars(module).values())
    return [part for part in parts if hasattr(part, "minimize")]


def accelerate(agent: Agent, backend: str, warn: Callable[[str], None]) -> str:
    """Replace the agent's methods with faster equals, and return the name of the path taken."""
    extractor, optimizers = agent.extractor, optimizers_of(agent)
    # Exact types, since a subclass may have changed anything.
    covered = (
        type(agent) is REDQ and type(extractor) in (Dummy, OFENet) and all(map(flat_adam.covers, optimizers))
    )
    device = next(agent.parameters()).device.type if covered else None
    patched: Any = agent
    if backend == "cuda_graph":
        if device == "cuda":
            for optimizer in optimizers:
                optimizer.options["capturable"] = True
            patched.learn = Graphed(patched.learn, agent, optimizers, warn)
            return "cuda_graph"
        warn("backend=cuda_graph needs a GPU, a built-in agent and extractor, and Adam; it is not used here.")
    ablated = isinstance(extractor, OFENet) and (
        extractor.trained_by_agent or not isinstance(extractor.state_branch, DenseBranch)
    )
    if backend == "autograd" or device != "cpu" or ablated:
        return "autograd"
    ofenet = TunedOFENet(extractor) if isinstance(extractor, OFENet) else None
    if ofenet:
        patched.extractor.update = ofenet.update
    tuned = TunedREDQ(cast(REDQ, agent), ofenet)
    patched.learn, patched.act = tuned.learn, tuned.act
    return "tuned" if native.library() else "tuned, without kernels"
