"""Small agents built by hand, without a config."""

import contextlib
import functools

import numpy as np
import pytest
import torch

from ofenet_exp.agents.redq import REDQ
from ofenet_exp.backends.blueprint import Blueprint, Part
from ofenet_exp.backends.choice import build_agent
from ofenet_exp.backends.cpu import tuned
from ofenet_exp.config.signatures import signature_of
from ofenet_exp.extractors.dummy import Dummy
from ofenet_exp.extractors.ofenet import OFENet
from ofenet_exp.extractors.sale import SALE
from ofenet_exp.interfaces import Setup, Spaces, Transition
from ofenet_exp.nets.optimizer import Optimizer
from ofenet_exp.training.state import agent_state


def optim_part(optimizer):
    options = dict(optimizer)
    kind = options.pop("kind", torch.optim.Adam)
    adam = {"betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.0}
    defaults = {torch.optim.SGD: {}, torch.optim.RMSprop: {"alpha": 0.9, "eps": 1e-5}}.get(kind, adam)
    return Part(kind, {"lr": 3e-4, **defaults, **options})


def make_setup(
    obs_size=3, action_size=2, num_envs=1, device="cpu", optimizer=(), max_transitions=1000, **spaces
):
    factory = functools.partial(Optimizer, *optim_part(optimizer))
    return Setup(
        Spaces(obs_size, action_size, **spaces), factory, torch.device(device), num_envs, max_transitions
    )


def extractor_part(ofenet, sale):
    if sale is not None:
        return Part(SALE, {"width": 4, "fixed_for": 3, "batch_size": 8} | sale)
    small = signature_of(OFENet, 1).defaults | {"layers": 2, "units": 4, "batch_size": 8}
    return Part(Dummy, {}) if ofenet is None else Part(OFENet, small | ofenet)


def make_blueprint(
    kind=REDQ, *, obs_size=3, action_size=2, num_envs=1, device="cpu", optimizer=(), **settings
):
    spaces = Spaces(obs_size, action_size, settings.pop("discrete", not kind.continuous_actions))
    extractor = extractor_part(settings.pop("ofenet", None), settings.pop("sale", None))
    extractor = extractor._replace(kind=settings.pop("extractor", extractor.kind))
    small = {"n_critics": 4, "utd": 3, "batch_size": 8} if kind is REDQ else {}
    agent = Part(kind, {"hidden": [8, 8], **small, **settings})
    return Blueprint(agent, extractor, optim_part(optimizer), spaces, torch.device(device), num_envs, 1000)


def make_agent(kind=REDQ, *, backend="autograd", **settings):
    torch.manual_seed(0)
    agent, taken, _ = build_agent(make_blueprint(kind, **settings), backend, pytest.fail)
    assert taken.startswith({"auto": "tuned"}.get(backend, backend))
    return agent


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
    if not steps:
        return
    generator, envs = np.random.default_rng(0), agent.buffer.num_envs
    obs_size, action_size = agent.buffer.widths[:2]
    ended = np.ones(envs, bool)
    for _ in range(steps):
        obs, next_obs = generator.normal(size=(2, envs, obs_size))
        action, reward = generator.uniform(-1, 1, (envs, action_size)), generator.normal(size=envs)
        action = action if agent.continuous_actions else action > 0
        terminated, truncated = generator.random((2, envs)) < 0.1
        agent.observe(Transition(obs, action, reward, next_obs, terminated, truncated, first=ended))
        ended = terminated | truncated


def learned(agent):
    """Weights, statistics and Adam's moments; after one step the first moment is the gradient, scaled."""
    state = agent_state(agent)
    moments = {
        name: {index: entry for index, entry in part["state"].items() if entry["step"]}
        for name, part in state["parts"].items()
        if "state" in part
    }
    return state["weights"], moments


@contextlib.contextmanager
def without_torchs_layers():
    """Fails if a layer or an optimiser runs in its plain form."""

    def refuse(*arguments, **options):
        pytest.fail("a plain form ran")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuned, "LEAST_ALONE", 0)
        for name in ("linear", "batch_norm", "layer_norm", "rms_norm", "normalize", "softplus"):
            patch.setattr(torch.nn.functional, name, refuse)
        patch.setattr(torch, "baddbmm", refuse)
        patch.setattr(Optimizer, "_step", refuse)
        yield
