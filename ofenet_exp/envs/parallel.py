"""A PettingZoo parallel task as one Gymnasium environment. `team_codec.py` flattens what it gives."""

import importlib
import pkgutil
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ofenet_exp.basics.errors import TaskFailed, UsageError, described, suggest
from ofenet_exp.envs.build import missing_extra
from ofenet_exp.envs.limits import LIMIT, arguments_taken
from ofenet_exp.envs.observations import is_image
from ofenet_exp.envs.wrappers import MASK, SUCCESS, SUCCESS_ON_THE_WAY, reset_result, success_in

PETTINGZOO = "pettingzoo"


class Moment(NamedTuple):
    """A joint observation. The lists follow `possible_agents`, and `teams.Seats` explains them."""

    observations: list[Any]  # None for an agent that is away
    acts: list[bool]
    lives: list[bool]
    rewards: list[float]
    state: Any


class MomentSpace(spaces.Space):
    def __init__(
        self, names: Sequence[str], observations: Sequence[gym.Space], state: gym.Space | None
    ) -> None:
        super().__init__()
        self.names, self.observations, self.state = names, observations, state

    def seed(self, seed: int | None = None) -> Any:
        return spaces.Tuple(self.observations).seed(seed)


def is_mpe(module: str) -> bool:
    """Their instances share nothing but pygame, which only a video needs."""
    return bool(re.fullmatch(r"mpe2\.[a-z_]+_v\d+", module))


def _import(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name in (PETTINGZOO, "mpe2"):
            raise missing_extra(module, PETTINGZOO) from None
        package = module.rpartition(".")[0]
        beside = pkgutil.iter_modules(getattr(sys.modules.get(package), "__path__", []), f"{package}.")
        raise UsageError(
            f"env.id={module}: {error}.{suggest(module, [found.name for found in beside])} Name a module "
            "that has parallel_env(**kwargs), without .py. Install it, or launch from its folder."
        ) from error
    except Exception as error:
        raise UsageError(f"env.id={module}: importing it raised {described(error)}") from error


def _own_limit(creator: Any, env: Any, kwargs: Mapping[str, Any]) -> str | None:
    """The argument that the limit should go to. PettingZoo's own tasks call it `max_cycles`."""
    taken = arguments_taken(creator, env)
    cycles = taken["max_cycles"].default if "max_cycles" in taken.keys() - kwargs.keys() else None
    return (
        LIMIT if LIMIT in taken else "max_cycles" if type(cycles) is int and cycles < kwargs[LIMIT] else None
    )


def make_parallel_env(module: str, kwargs: Mapping[str, Any], pass_limit_on: bool) -> tuple[Any, bool]:
    """The task, and whether it was given the limit."""
    if not hasattr(found := _import(module), "parallel_env"):
        raise UsageError(
            f"env.id={module}: the module has no parallel_env(**kwargs). Define it. If the agents take turns "
            "within one step, pettingzoo.utils.aec_to_parallel converts the task."
        )
    try:
        env = found.parallel_env(**(others := {key: v for key, v in kwargs.items() if key != LIMIT}))
        if not (name := pass_limit_on and _own_limit(found.parallel_env, env, kwargs)):
            return env, False
        getattr(env, "close", lambda: None)()
        return found.parallel_env(**others, **{name: kwargs[LIMIT]}), True
    except Exception as error:
        problem = f"creating it with env.kwargs={dict(kwargs)} raised {described(error)}"
        raise UsageError(f"env.id={module}: {problem}") from error


def mask_of(observation: Any, info: Any) -> Any:
    given = (place.get(MASK) for place in (info, observation) if isinstance(place, Mapping))
    return next((mask for mask in given if mask is not None), None)


class Joint(gym.Env):
    """Its reward is the mean over all possible agents, and its episode ends when none is left."""

    def __init__(self, env: Any, limit: int | None, action_repeat: int, masked: bool) -> None:
        if not getattr(env, "possible_agents", None) or hasattr(env, "agent_iter"):
            raise TypeError("it is no ParallelEnv that lists its possible_agents")
        if limit is not None and (type(limit) is not int or limit < 1):
            raise ValueError(f"{LIMIT} is {limit!r}, and should be a whole number above 0")
        self._env, self._names, self._repeat = env, list(env.possible_agents), action_repeat
        self._limit, self.spec = limit, gym.envs.registration.EnvSpec("Joint", max_episode_steps=limit)
        self._asks_for_masks = masked and hasattr(env, "action_masks")
        self.metadata = dict(getattr(env, "metadata", {}))
        own = [env.observation_space(name) for name in self._names]
        self.action_space = spaces.Tuple(env.action_space(name) for name in self._names)
        self._state_space = self._find_state_space()
        self.observation_space = MomentSpace(list(map(str, self._names)), own, self._state_space)

    def _find_state_space(self) -> gym.Space | None:
        """Only a call tells whether there is a state. A picture is left out, as too large for a critic."""
        declared = getattr(self._env, "state_space", None)
        if not hasattr(self._env, "state") or is_image(declared):
            return None
        self._env.reset(seed=0)
        try:
            # A turn-based task may keep a dict under that name, which its converter would call.
            owners = self._env, getattr(self._env, "unwrapped", self._env)
            state = self._env.state() if all(callable(getattr(o, "state", len)) for o in owners) else None
        except NotImplementedError:
            return None
        if state is None or isinstance(declared, gym.Space):
            return None if state is None else declared
        if (array := np.asarray(state)).dtype.kind not in "biuf":
            raise TypeError(
                f"its state() is a {type(state).__name__}, and needs a state_space to describe it"
            )
        picture = array.dtype == np.uint8 and array.ndim in (2, 3)
        return None if picture else spaces.Box(-np.inf, np.inf, array.shape)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Moment, dict[str, Any]]:
        observations, infos = reset_result(self._env.reset(seed=seed))
        self._steps, self._acting = 0, set(self._env.agents)
        self._observations: dict[Any, Any] = {}
        self._infos: dict[Any, Any] = {}
        self._note(observations, infos)
        if not self._acting:
            raise TaskFailed("the task has no agents after its reset")
        return self._moment(self._acting, set(), {})

    def step(self, action: Sequence[Any]) -> tuple[Moment, float, bool, bool, dict[str, Any]]:
        """A repeat stops when an agent leaves or joins."""
        acted, totals = self._acting, dict.fromkeys(self._names, 0.0)
        actions = {name: own for name, own in zip(self._names, action, strict=True) if name in acted}
        passed = False
        for _ in range(self._repeat):
            observations, rewards, terminations, truncations, infos = self._env.step(dict(actions))
            self._steps += 1
            for name in self._names:
                totals[name] += float(np.asarray(rewards.get(name, 0.0)).item())
            ended = {name for name in self._names if terminations.get(name)}
            cut = {name for name in acted - ended if truncations.get(name)}
            # Some tasks leave an agent on the list when it is done.
            listed = {name for name in self._env.agents if name in acted or name in observations}
            self._acting = {name for name in listed - ended if not truncations.get(name)}
            self._note(observations, infos)
            passed = passed or bool(success_in(self._successes()))
            if self._steps == self._limit:
                cut, self._acting = cut | self._acting, set()
            if self._acting != acted:
                break
        moment, info = self._moment(acted | self._acting, cut, totals)
        over, info[SUCCESS_ON_THE_WAY] = not self._acting, passed
        return moment, sum(totals.values()) / len(totals), over and not cut, over and bool(cut), info

    def _note(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None) -> None:
        """Where a task gives an agent no last observation, the one before stands in."""
        if unknown := self._acting.difference(self._names):
            raise TaskFailed(f"the task's agent {unknown.pop()!r} is not among its possible_agents")
        if blind := [name for name in self._acting if observations.get(name) is None]:
            raise TaskFailed(f"the task gave no observation for its agent {blind[0]!r}")
        self._observations |= {name: own for name, own in observations.items() if own is not None}
        self._infos |= {name: (infos or {}).get(name) or {} for name in (*observations, *(infos or ()))}

    def _moment(self, seen: set[Any], cut: set[Any], rewards: Mapping[Any, float]) -> tuple[Moment, dict]:
        names, living = self._names, self._acting | cut
        observations = [self._observations[name] if name in seen else None for name in names]
        state = self._env.state() if self._state_space is not None and living else None
        acts, lives = ([name in among for name in names] for among in (self._acting, living))
        infos, info = [self._infos.get(name, {}) for name in names], {}
        masks = list(map(mask_of, observations, infos))
        if self._asks_for_masks and self._acting:
            by_name = self._env.action_masks() if callable(self._env.action_masks) else self._env.action_masks
            masks = [
                by_name.get(name) if own is None else own for name, own in zip(names, masks, strict=True)
            ]
        if any(mask is not None for mask in masks):
            info[MASK] = masks
        info |= self._successes()
        return Moment(observations, acts, lives, [rewards.get(name, 0.0) for name in names], state), info

    def _successes(self) -> dict[str, list[float]]:
        """Of the agents whose latest `info` speaks of it."""
        given = [success for info in self._infos.values() if (success := success_in(info)) is not None]
        return {SUCCESS[0]: given} if given else {}

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()


def joint_env(module: str, env: Any, kwargs: Mapping[str, Any], action_repeat: int, masked: bool) -> Joint:
    try:
        return Joint(env, kwargs.get(LIMIT), action_repeat, masked)
    except Exception as error:
        raise UsageError(
            f"env.id={module}: reading its agents, spaces and state raised {described(error)}"
        ) from error
