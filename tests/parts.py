"""Small agents built by hand, without a config."""

import functools

import numpy as np
import torch

from ofenet_exp.agents.redq import REDQ
from ofenet_exp.extractors.dummy import Dummy
from ofenet_exp.extractors.ofenet import OFENet
from ofenet_exp.interfaces import Setup, Spaces, Transition
from ofenet_exp.nets.optimizer import Optimizer


def make_setup(
    obs_size=3, action_size=2, num_envs=1, device="cpu", optimizer=(), max_transitions=1000, **spaces
):
    options = dict(optimizer)
    kind = options.pop("kind", torch.optim.Adam)
    adam = {"betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.0}
    defaults = {torch.optim.SGD: {}, torch.optim.RMSprop: {"alpha": 0.9, "eps": 1e-5}}.get(kind, adam)
    factory = functools.partial(Optimizer, kind, {"lr": 3e-4, **defaults, **options})
    return Setup(
        Spaces(obs_size, action_size, **spaces), factory, torch.device(device), num_envs, max_transitions
    )


def make_agent(
    kind=REDQ, *, ofenet=None, obs_size=3, action_size=2, num_envs=1, device="cpu", optimizer=(), **settings
):
    torch.manual_seed(0)
    setup = make_setup(
        obs_size,
        action_size,
        num_envs,
        device,
        optimizer,
        discrete=settings.pop("discrete", not kind.continuous_actions),
    )
    small = {"layers": 2, "units": 4, "batch_size": 8}
    extractor = Dummy(setup) if ofenet is None else OFENet(setup, **{**small, **ofenet})
    small = {"n_critics": 4, "utd": 3, "batch_size": 8} if kind is REDQ else {}
    return kind(setup, extractor, **{"hidden": [8, 8], **small, **settings}).to(device)


def interact(agent, steps, envs=1, obs_size=3):
    """The agent acts and learns on noise. Returns the metrics of the updates that gave any."""
    generator, ended, metrics = np.random.default_rng(0), np.ones(envs, bool), []
    for _ in range(steps):
        obs, next_obs = generator.normal(size=(2, envs, obs_size)).astype("f")
        reward, (terminated, truncated) = (
            generator.normal(size=envs).astype("f"),
            generator.random((2, envs)) < 0.1,
        )
        agent.observe(Transition(obs, agent.act(obs), reward, next_obs, terminated, truncated, first=ended))
        ended = terminated | truncated
        metrics += [{name: float(value) for name, value in agent.update().items()} for _ in range(envs)]
    return list(filter(None, metrics))


def fill(agent, steps):
    generator, envs = np.random.default_rng(0), agent.buffer.num_envs
    obs_size, action_size = agent.buffer.widths[:2]
    ended = np.ones(envs, bool)
    for _ in range(steps):
        obs, next_obs = generator.normal(size=(2, envs, obs_size))
        action, reward = generator.uniform(-1, 1, (envs, action_size)), generator.normal(size=envs)
        terminated, truncated = generator.random((2, envs)) < 0.1
        agent.observe(Transition(obs, action, reward, next_obs, terminated, truncated, first=ended))
        ended = terminated | truncated
