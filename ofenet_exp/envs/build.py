"""From an id to an environment, with errors that say what to do."""

import contextlib
import ctypes
import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym

from ofenet_exp.envs.codec import Codec, NoImages
from ofenet_exp.errors import UsageError, suggest

_EXTRAS = ("mujoco", "box2d")
_ATARI = "ALE/"

gym.register("ofenet/Catch-v0", "ofenet_exp.envs.catch:Catch", max_episode_steps=90)


class MissingExtra(UsageError):
    """The environment's simulator is optional, and is not installed."""


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """Bullet prints from C, past sys.stdout."""
    sys.stdout.flush()
    sys.stderr.flush()
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "w") as nowhere:
            for descriptor in originals:
                os.dup2(nowhere.fileno(), descriptor)
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)


def _is_bullet(env: gym.Env) -> bool:
    return any(kind.__module__.startswith("pybullet_envs") for kind in type(env.unwrapped).__mro__)


def _make_atari(env_id: str, kwargs: Mapping[str, Any]) -> gym.Env:
    """As the papers see a game: grey, 84 × 84, the brighter of each action's last two frames."""
    ale = importlib.import_module("ale_py")  # registers the ids
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    options = dict(kwargs)
    skip, limit = options.pop("frameskip", 4), options.pop("max_episode_steps", None)
    if "obs_type" in options:
        raise ValueError(f"{_ATARI} ids give grey screens. For the raw game, use env.id=ale_py:{env_id}")
    game = gym.make(env_id, disable_env_checker=True, frameskip=1, **options)
    env = gym.wrappers.AtariPreprocessing(game, frame_skip=skip)
    return gym.wrappers.TimeLimit(env, limit) if limit else env


def make_env(env_id: str, kwargs: Mapping[str, Any]) -> gym.Env:
    if env_id.startswith(_ATARI):
        return _make_atari(env_id, kwargs)
    with _silence():
        importlib.import_module("pybullet_envs_gymnasium")  # registers the Bullet ids
    with _silence() if "BulletEnv" in env_id else contextlib.nullcontext():
        env = gym.make(env_id, disable_env_checker=True, **kwargs)
    if _is_bullet(env):
        # A Bullet task's first episode differs from every later one with the same seed.
        with _silence():
            env.reset(seed=0)
    return env


def make_env_or_explain(env_id: str, kwargs: Mapping[str, Any]) -> gym.Env:
    name = env_id.rpartition(":")[2]
    try:
        return make_env(env_id, kwargs)
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        entry_point = str(gym.registry[name].entry_point) if name in gym.registry else ""
        extra = next((extra for extra in _EXTRAS if f"gymnasium.envs.{extra}" in entry_point), None)
        if extra := "atari" if env_id.startswith(_ATARI) else extra:
            problem = f"it needs the {extra} extra. Install it: pip install 'ofenet-exp[{extra}]'"
            raise MissingExtra(
                f"env.id={env_id}: {problem} (in a checkout: pip install -e '.[{extra}]')."
            ) from None
        problem = f"{error}. Install the module, or launch from the folder that holds it."
    except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv):
        problem = (
            f"no environment has this id.{suggest(name, gym.registry)} "
            "For one of your own, use env.id=module:Id-v0."
        )
    except Exception as error:
        problem = f"creating it with env.kwargs={dict(kwargs)} raised {type(error).__name__}: {error}"
    raise UsageError(f"env.id={env_id}: {problem}")


def inspect_env(env_id: str, kwargs: Mapping[str, Any], frames: int | None = None) -> Codec:
    with contextlib.closing(make_env_or_explain(env_id, kwargs)) as env:
        try:
            return Codec.of(env.observation_space, env.action_space, frames)
        except NoImages:
            raise
        except UsageError as error:
            raise UsageError(f"env.id={env_id}: {error}") from None
