"""Giving a built agent's buffer the prior data and the hindsight that a run's settings ask for."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ofenet_exp.agents.feeding import with_clipped_reward
from ofenet_exp.agents.off_policy import OffPolicy
from ofenet_exp.backends.cuda import gpu
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.buffers.hindsight import Hindsight
from ofenet_exp.buffers.mixed import MixedBuffer
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.instance import Instance
from ofenet_exp.envs.rewards import training_rewards
from ofenet_exp.interfaces import Agent
from ofenet_exp.runs.folder import Config
from ofenet_exp.training.assemble import experience_of
from ofenet_exp.training.data.prior import CHANGED, Reading, open_data
from ofenet_exp.training.data.steps import steps_at_once
from ofenet_exp.training.goals import goals_of


def backend_for(config: Config, device: torch.device, warn: Callable[[str], None]) -> str:
    if "hindsight" in experience_of(config) and config["backend"] != "autograd" and gpu.gpu_of(device):
        warn("It runs eagerly, which is slower than a CUDA graph: agent.hindsight asks the task for rewards.")
        return "autograd"
    return config["backend"]


def _prior_buffer(agent: OffPolicy, source: dict[str, Any], env: Instance, codec: Codec) -> MixedBuffer:
    data = open_data(Path(source["path"]))
    setup = dataclasses.replace(agent.buffer.setup, num_envs=1, max_transitions=data.count)
    prior, reading = MixedBuffer(setup, data.count), Reading(data, codec)
    wrappers = 0 if "env.train_wrappers" in data.shaped_by else len(env.task.train_wrappers)
    for steps in reading:
        if wrappers:
            steps = steps._replace(
                reward=env.apply(training_rewards, wrappers, steps.reward).astype(np.float32)
            )
        prior.add(with_clipped_reward(steps, agent.reward_clip))
    if reading.digest != source["digest"]:
        raise UsageError(CHANGED)
    return prior


def track_prior_observations(agent: Agent) -> None:
    """A normaliser takes in the data too."""
    if isinstance(agent, OffPolicy) and agent.normalizes and (prior := getattr(agent.buffer, "prior", None)):
        for numbers in torch.arange(len(prior), device=agent.device).split(
            steps_at_once(2 * prior.setup.spaces.obs_size)
        ):
            agent.track(prior.gather_raw(numbers, 1.0, 1).obs)


def allow_for_prior_rewards(agent: Agent) -> None:
    """They may reach far beyond those of the agent's own steps."""
    if (
        isinstance(agent, OffPolicy)
        and (prior := getattr(agent.buffer, "prior", None))
        and agent.measures_returns
    ):
        reward, terminated, first = prior.outcomes()
        agent.allow_for_rewards(reward, terminated, np.append(first[1:], True))


def give_experience(agent: Agent, config: Config, env: Instance, codec: Codec) -> None:
    """All of it follows from the settings, so a resumed run is given it again. `env` is one that trains."""
    if not isinstance(agent, OffPolicy):
        return
    settings, buffer, limit = experience_of(config), agent.buffer, agent.reward_clip or np.inf
    if source := settings.get("prior_data"):
        try:
            buffer.prior = _prior_buffer(agent, source, env, codec)
        except UsageError as error:
            raise UsageError(f"agent.prior_data={source['path']}: {error}.") from None
        buffer.prior_share, buffer.batch_size = settings["prior_share"], agent.batch_size
        allow_for_prior_rewards(agent)
    if strategy := settings.get("hindsight"):
        goals = goals_of(env, codec)
        clipped = goals._replace(rewards=lambda *pair: goals.rewards(*pair).clip(-limit, limit))
        for each in [buffer] if buffer.prior is None else [buffer, buffer.prior]:
            each.hindsight = Hindsight(each, strategy, clipped)
    track_prior_observations(agent)


@contextlib.contextmanager
def pretraining(agent: Agent, steps: int) -> Iterator[None]:
    """Before the agent's first step, its extractor learns from any prior data alone."""
    if steps or not isinstance(buffer := getattr(agent, "buffer", None), MixedBuffer):
        yield
        return
    buffer.has_only_prior = True
    try:
        yield
    finally:
        buffer.has_only_prior = False
