"""Making a time limit that the user gives take the place of the task's own, where that one is shorter."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

LIMIT = "max_episode_steps"


class Relimited(gym.Wrapper):
    """Marks a task whose own limit gave way."""


def layers(env: gym.Env) -> Iterator[gym.Env]:
    """From the outermost wrapper to the task itself."""
    yield env
    if isinstance(env, gym.Wrapper):
        yield from layers(env.env)


def parameters_of(creator: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(creator).parameters)
    except (TypeError, ValueError):  # a compiled class has no signature
        return {}


def arguments_taken(creator: Callable[..., Any], env: Any) -> dict[str, inspect.Parameter]:
    """Those of what made the task. One with `**kwargs` is taken to hand them on to the task's class."""
    own = parameters_of(creator)
    hands_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in own.values())
    return (parameters_of(type(getattr(env, "unwrapped", env))) if hands_on else {}) | own


def lengthened(env: gym.Env, steps: int) -> gym.Env:
    """With no `TimeLimit` inside it that is shorter than `steps`."""
    limits = (layer for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit))
    shorter = [limit for limit in limits if limit._max_episode_steps < steps]
    for limit in shorter:
        limit._max_episode_steps = steps
    return Relimited(env) if shorter else env
