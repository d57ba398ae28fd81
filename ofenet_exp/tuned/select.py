"""Which path an agent's updates take. Whatever is not covered here stays with autograd."""

from collections.abc import Callable
from typing import Any

from ofenet_exp.agents.a2c import A2C
from ofenet_exp.agents.c51 import C51
from ofenet_exp.agents.dqn import DQN
from ofenet_exp.agents.ppo import PPO
from ofenet_exp.agents.qrdqn import QRDQN
from ofenet_exp.agents.redq import REDQ
from ofenet_exp.agents.sql import SoftQ
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.agents.trpo import TRPO
from ofenet_exp.extractors.branches import DenseBranch
from ofenet_exp.extractors.cnn import CNN
from ofenet_exp.extractors.dummy import Dummy
from ofenet_exp.extractors.ofenet import OFENet
from ofenet_exp.interfaces import Agent
from ofenet_exp.tuned import native
from ofenet_exp.tuned.cuda_graph import Graphed
from ofenet_exp.tuned.dqn import TunedDQN
from ofenet_exp.tuned.features import TunedOFENet
from ofenet_exp.tuned.flat_optimizers import FlatAdam, flat_kind
from ofenet_exp.tuned.flat_step import FlatStep
from ofenet_exp.tuned.redq import TunedREDQ
from ofenet_exp.tuned.td3 import TunedTD3

# Exact types, since a subclass may have changed anything.
_AGENTS = (REDQ, TD3, SoftQ, PPO, A2C, TRPO, DQN, C51, QRDQN)
_EXTRACTORS = (Dummy, OFENet, CNN)


def optimizers_of(agent: Agent) -> list[Any]:
    parts = (part for module in agent.modules() for part in vars(module).values())
    return [part for part in parts if hasattr(part, "minimize")]


def accelerate(agent: Agent, backend: str, warn: Callable[[str], None]) -> str:
    """Replace the agent's methods with faster equals, and return the name of the path taken."""
    extractor, optimizers = agent.extractor, optimizers_of(agent)
    built_in = type(agent) in _AGENTS and type(extractor) in _EXTRACTORS
    device = next(agent.parameters()).device.type if built_in and all(map(flat_kind, optimizers)) else None
    patched: Any = agent
    if backend == "cuda_graph":
        if device == "cuda" and isinstance(agent, REDQ) and flat_kind(optimizers[0]) is FlatAdam:
            for optimizer in optimizers:
                optimizer.options["capturable"] = True
            patched.learn = Graphed(patched.learn, agent, optimizers, warn)
            return "cuda_graph"
        warn(
            "backend=cuda_graph needs a GPU, redq, sac or droq, a built-in extractor and Adam; "
            "it is not used here."
        )
    ablated = isinstance(extractor, OFENet) and (
        extractor.trained_by_agent or not isinstance(extractor.state_branch, DenseBranch)
    )
    # Stored REDQ runs with RMSprop took autograd, and only on that path do they resume bit for bit.
    pinned = isinstance(agent, REDQ) and flat_kind(agent.critic_optimizer) is not FlatAdam
    if backend == "autograd" or device != "cpu" or ablated or pinned:
        return "autograd"
    _tune(agent, optimizers)
    return "tuned" if native.library() else native.WITHOUT_KERNELS


def _tune(agent: Agent, optimizers: list[Any]) -> None:
    extractor = agent.extractor
    patched: Any = agent
    ofenet = TunedOFENet(extractor) if isinstance(extractor, OFENet) else None
    if ofenet:
        patched.extractor.update = ofenet.update
        optimizers.remove(extractor.optimizer)
    if isinstance(agent, REDQ) and not extractor.trained_by_agent:
        tuned = TunedREDQ(agent, ofenet)
        patched.learn, patched.act = tuned.learn, tuned.act
        return
    if ofenet:
        patched.extractor.encode = ofenet.encode
    if isinstance(agent, TD3) and not extractor.trained_by_agent:
        patched.learn = TunedTD3(agent, ofenet).learn
        return
    if isinstance(agent, DQN) and not (
        extractor.trained_by_agent or agent.noisy or agent.policy.network.value
    ):
        plain = TunedDQN(agent, ofenet)
        patched.learn, patched.greedy = plain.learn, plain.greedy
        return
    for optimizer in optimizers:
        optimizer.minimize = FlatStep(optimizer).minimize
