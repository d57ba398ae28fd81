"""The rewards that a task gives to steps that it did not play. Each function runs by `Instance.apply`."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorRewardWrapper, VectorWrapper

from ofenet_exp.basics.owners import is_built_in
from ofenet_exp.envs.limits import layers
from ofenet_exp.envs.vector import batched_within

COMPUTE_REWARD = "compute_reward"
ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


def _layers(env: gym.Env) -> Iterator[Any]:
    """Also those within a batched simulator, and the first of any instances that it steps."""
    yield from layers(env)
    if batched := batched_within(env):
        simulator: Any = batched.simulator
        while isinstance(simulator, VectorWrapper):
            yield simulator
            simulator = simulator.env
        yield simulator
        yield from layers(simulator.envs[0]) if isinstance(simulator, SyncVectorEnv) else ()


def _through(outermost_first: Iterable[Any], rewards: np.ndarray) -> np.ndarray:
    for layer in reversed(list(outermost_first)):
        if isinstance(layer, gym.RewardWrapper):
            values, places = np.unique(rewards, return_inverse=True)
            rewards = np.array([layer.reward(value) for value in values.tolist()], float).ravel()[places]
        elif isinstance(layer, VectorRewardWrapper):
            rewards = np.asarray(layer.rewards(rewards.astype(float)))
    return rewards


def _training_layers(env: gym.Env, count: int) -> list[Any]:
    """The `count` outermost wrappers that are not ours, which `env.train_wrappers` made."""
    return [each for each in _layers(env) if not is_built_in(type(each))][:count]


def training_rewards(env: gym.Env, count: int, rewards: np.ndarray) -> np.ndarray:
    return _through(_training_layers(env, count), rewards)


def wrappers_passed_by(env: gym.Env, count: int) -> list[str]:
    """Those for training that may change a step, and that `training_rewards` cannot apply."""
    applied = (gym.RewardWrapper, VectorRewardWrapper, gym.wrappers.TimeLimit)
    return [type(each).__name__ for each in _training_layers(env, count) if not isinstance(each, applied)]


def computes_rewards(env: gym.Env) -> bool:
    return any(hasattr(layer, COMPUTE_REWARD) for layer in _layers(env))


def _for_each_row(compute: Callable[..., Any], achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    """In one call, unless the function takes only one pair at a time."""
    count = size = len(achieved)
    while size in (1, *achieved.shape[1:]):  # or a result of another meaning could have this length
        size += 1
    rows = np.arange(size) % count
    with contextlib.suppress(Exception):
        return np.array(compute(achieved[rows], desired[rows], [{} for _ in rows]), float).reshape(size)[
            :count
        ]
    return np.array([compute(*pair, {}) for pair in zip(achieved, desired, strict=True)], float).reshape(
        count
    )


def goal_rewards(env: gym.Env, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    """By the outermost `compute_reward`, and through the reward wrappers around it. Infos are empty."""
    around = list(_layers(env))
    depth = next(depth for depth, layer in enumerate(around) if hasattr(layer, COMPUTE_REWARD))
    compute = getattr(around[depth], COMPUTE_REWARD)
    return _through(around[:depth], _for_each_row(compute, achieved, desired))
