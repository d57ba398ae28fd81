"""From an id to a batched simulator, by `gymnasium.make_vec`."""

import dataclasses
import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.envs.build import ENVPOOL, explaining_failure
from ofenet_exp.envs.limits import LIMIT

_NO_LIMIT = 2**31 - 1  # as EnvPool writes it


class Pool(VectorEnv):
    """EnvPool takes a seed only when it is made, so each seeded reset makes it again.

    This also keeps `make_vec` from replacing the pool's `spec`, which is not Gymnasium's kind.
    """

    def __init__(self, pool: Any, create: Callable[..., Any]) -> None:
        self._pool, self._create = pool, create
        self.num_envs, self.metadata = pool.num_envs, dict(pool.metadata)
        self.single_observation_space, self.single_action_space = pool.observation_space, pool.action_space
        self.observation_space = batch_space(pool.observation_space, self.num_envs)
        self.action_space = batch_space(pool.action_space, self.num_envs)
        self.time_limit = limit if (limit := pool.config[LIMIT]) < _NO_LIMIT else None

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        if seed is not None:
            self._pool.close()
            self._pool = self._create(seed=seed)
            if self._pool.config["seed"] != seed:
                raise UsageError("its vector entry point has to hand the argument `seed` on to EnvPool")
        return self._pool.reset()

    def step(self, actions: Any) -> Any:
        return self._pool.step(actions)

    def render(self) -> Any:
        return self._pool.render()

    def close_extras(self, **options: Any) -> None:
        self._pool.close()


def _created(creator: Callable[..., Any], **kwargs: Any) -> Any:
    env = creator(**kwargs)
    if not any(kind.__module__.startswith("envpool.") for kind in type(env).__mro__):
        return env
    if fixed := [key for key in ("seed", "env_seed", "batch_size") if key in kwargs]:
        raise UsageError(
            f"env.kwargs.{fixed[0]}: the run seeds EnvPool, and steps all its rows. Leave it out."
        )
    return Pool(env, functools.partial(creator, **kwargs))


def _spec(env_id: str) -> EnvSpec:
    if env_id.startswith(ENVPOOL):
        make = importlib.import_module("envpool").make_gymnasium
        return EnvSpec("EnvPool", vector_entry_point=functools.partial(make, env_id.removeprefix(ENVPOOL)))
    module, _, name = env_id.rpartition(":")
    if module:
        importlib.import_module(module)
    elif name.startswith(("ALE/", "dm_control/")):
        raise UsageError(f"env.id={env_id} has no batched form here. Use EnvPool's, as env.id={ENVPOOL}ID.")
    return gym.spec(name)


def make_simulator(env_id: str, kwargs: Mapping[str, Any], rows: int) -> VectorEnv:
    with explaining_failure(env_id, kwargs):
        spec = _spec(env_id)
        if entry := spec.vector_entry_point:
            creator = load_env_creator(entry) if isinstance(entry, str) else entry
            spec = dataclasses.replace(spec, vector_entry_point=lambda **own: _created(creator, **own))
        elif "vectorization_mode" not in kwargs:
            raise UsageError(
                f"env.id={env_id}: it has no vector entry point. Register it with one, or leave out "
                "env.api=vector: env.num_envs alone steps several instances together."
            )
        return gym.make_vec(spec, rows, **kwargs)
