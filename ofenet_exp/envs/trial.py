"""Trying a task before a launch: it is built, reset and stepped once."""

import contextlib
import copy
import dataclasses
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from ofenet_exp.basics.errors import Diverged, UsageError, described
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.episodes import Episode
from ofenet_exp.envs.instance import Facts, Instance
from ofenet_exp.envs.isolated import instance_of
from ofenet_exp.envs.observations import NoImages
from ofenet_exp.envs.task import Task
from ofenet_exp.envs.team_codec import codec_of
from ofenet_exp.envs.units import Readings
from ofenet_exp.envs.wrappers import MASK

_APIS = {
    "gymnasium": "Gymnasium's reset(*, seed=None, options=None) returns (observation, info), and its "
    "step(action) returns (observation, reward, terminated, truncated, info), with the observation in the "
    "observation_space.",
    "pettingzoo": "A ParallelEnv's reset(seed=None, options=None) returns (observations, infos), and its "
    "step(actions) returns (observations, rewards, terminations, truncations, infos), each a dict by agent.",
    "vector": "A VectorEnv's reset(*, seed=None, options=None) returns (observations, info), and its "
    "step(actions) returns (observations, rewards, terminations, truncations, info), with a row for each.",
}
_NO_STATISTICS = (
    "keeps statistics from one episode to the next, which evaluation, a resume and a saved policy would "
    "lack. Remove it, and use agent.normalize_features=true, or for rewards agent.reward_scale or "
    "agent.normalize_reward."
)
_TRACED_STEPS, _EPISODES_FOR_UNITS, _STEPS_FOR_UNITS = 3, 4, 8


class Trial(NamedTuple):
    codec: Codec
    notes: list[str]
    is_relimited: bool
    readings: Readings
    observation_space: Any
    resets_late: bool


class _Spy:
    """Stands between an episode and its instance. It sees the raw observations, and any mask."""

    def __init__(self, instance: Instance) -> None:
        self._instance, self.saw_mask, self.observations = instance, False, list[Any]()

    def _seen(self, result: Any) -> Any:
        self.saw_mask |= (result[-1] or {}).get(MASK) is not None
        self.observations.append(copy.deepcopy(result[0]))
        return result

    def reset(self, seed: int) -> Any:
        return self._seen(self._instance.reset(seed))

    def step(self, action: Any) -> Any:
        return self._seen(self._instance.step(action))


def try_task(task: Task, frames: int | None, channels: str | None = None) -> Trial:
    """With `task.action_masks`, the codec has a mask only if the task gives one."""
    with contextlib.closing(instance_of(task, 0)) as instance:
        facts, spy = instance.facts(), _Spy(instance)
        if facts.keeping_statistics:
            raise UsageError(f"env.id={task.id}: its wrapper {facts.keeping_statistics[0]} {_NO_STATISTICS}")
        codec = _codec(task, facts, frames, task.action_masks, channels)
        first = _trace(task, spy, codec, steps=_TRACED_STEPS if task.all_wrappers else 1)
        repeats = not task.all_wrappers or first == _trace(task, spy, codec)
        masked = task.action_masks and spy.saw_mask
        readings = _readings(task, spy, codec)
    if not repeats and _wrappers_remember(task, first, codec):
        keys = " or ".join(f"env.{key}" for key in ("wrappers", "train_wrappers") if getattr(task, key))
        raise UsageError(f"{keys}: one of them {_NO_STATISTICS}")
    codec = _codec(task, facts, frames, masked, channels)
    seen = getattr(facts.observation_space, "observations", facts.observation_space)  # of each agent
    notes = _wide_actions(task, facts.action_space)
    return Trial(codec, notes, facts.is_relimited, readings, seen, facts.resets_late)


def _readings(task: Task, spy: _Spy, codec: Codec) -> Readings:
    """Of more episodes, where the first leaves a doubt. What fails in those is for the run to report."""
    if (readings := Readings(spy.observations)).are_doubtful():
        with contextlib.suppress(UsageError, ValueError):
            for seed in range(_EPISODES_FOR_UNITS):
                _trace(task, spy, codec, _STEPS_FOR_UNITS, seed)
            return Readings(spy.observations)
    return readings


def _codec(task: Task, facts: Facts, frames: int | None, masked: bool, channels: str | None) -> Codec:
    try:
        return codec_of(facts.observation_space, facts.action_space, frames, masked, channels)
    except NoImages:
        raise
    except UsageError as error:
        raise UsageError(f"env.id={task.id}: {error}") from None


def _trace(task: Task, instance: Any, codec: Codec, steps: int = _TRACED_STEPS, seed: int = 0) -> list[Any]:
    """What the first steps of one episode show and earn."""
    trace: list[Any] = []
    call, generator = "reset", np.random.default_rng(seed)
    try:
        episode, call = Episode(instance, codec, seed), "step"
        while not episode.over and len(trace) < steps:
            episode.step(codec.random_action(generator, episode.obs))
            trace.append((episode.obs.tobytes(), episode.total_reward))
    except Diverged:
        pass  # that is a result, which the run records
    except Exception as error:
        cause = str(error) if isinstance(error, UsageError) else described(error)
        raise UsageError(
            f"env.id={task.id}: a trial of its {call} failed: {cause.rstrip('.')}. {_APIS[task.api]}"
        ) from None
    return trace


def _wrappers_remember(task: Task, first: list[Any], codec: Codec) -> bool:
    """The same episode differed the second time. That may also be noise, or the simulator's own doing."""
    with contextlib.closing(instance_of(task, 0)) as fresh:
        if _trace(task, fresh, codec) != first:
            return False
    with contextlib.closing(
        instance_of(dataclasses.replace(task, wrappers=(), train_wrappers=()), 0)
    ) as bare:
        action = bare.facts().action_space.sample()
        once, again = ((bare.reset(0)[0], bare.step(action)[:2]) for _ in range(2))
        return data_equivalence(once, again)


def _wide_actions(task: Task, space: gym.Space) -> list[str]:
    if not isinstance(space, gym.spaces.Box) or space.high.max() < 1e6:
        return []
    return [
        f"env.id={task.id}: its actions reach {space.high.max():g}, and agents explore all of that range. "
        "If the bound only stands for no limit, give the useful range instead."
    ]
