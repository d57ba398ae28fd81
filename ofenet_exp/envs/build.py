"""From an id to an environment, with errors that say what to do."""

import contextlib
import ctypes
import dataclasses
import functools
import importlib
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from ofenet_exp.basics.errors import UsageError, described, suggest, where_raised
from ofenet_exp.envs.limits import LIMIT, Relimited, arguments_taken

_BULLET = "pybullet_envs_gymnasium"
_BULLET_MODULES = (_BULLET, "pybullet", "pybullet_data", "pybullet_utils")
_EXTRAS = {
    "gymnasium.envs.mujoco": "mujoco",
    "gymnasium.envs.box2d": "box2d",
    _BULLET: "bullet",
    "ofenet_exp.envs.mujoco": "mujoco",
}
_ATARI, _DMC, ENVPOOL = "ALE/", "dm_control/", "envpool:"
# The packages whose instances share nothing, and whose `reset` leaves no trace of earlier episodes
_CLEAN = (
    *(f"gymnasium.envs.{name}" for name in ("classic_control", "mujoco", "toy_text")),
    _BULLET,
    "ofenet_exp.envs",
)

gym.register("ofenet/Catch-v0", "ofenet_exp.envs.catch:Catch", max_episode_steps=90)
gym.register("ofenet/PointMaze-v0", "ofenet_exp.envs.maze:PointMaze", max_episode_steps=80)
gym.register("ofenet/AntMaze-v0", "ofenet_exp.envs.mujoco_maze:AntMaze", max_episode_steps=500)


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


@contextlib.contextmanager
def _without_deprecations() -> Iterator[None]:
    """The papers' tasks are older versions, and what MuJoCo says of Gymnasium's models is for Gymnasium."""
    mujoco = importlib.import_module("mujoco")
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda text: None)
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            yield
    finally:
        mujoco.set_mju_user_warning(handler)


def _register_bullet_ids() -> None:
    """For any task, since a user's may build on one of them. This does not import the simulator."""
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module(_BULLET)


def _entry_point(env_id: str) -> str:
    """Empty for `module:Id-v0`, whose module only the task's own process imports."""
    _register_bullet_ids()
    return str(gym.registry[env_id].entry_point) if env_id in gym.registry else ""


@functools.cache
def resets_completely(env_id: str) -> bool:
    return env_id.startswith((_ATARI, ENVPOOL)) or _entry_point(env_id).startswith(_CLEAN)


@functools.cache
def carries_state_over(env_id: str) -> bool:
    """A Box2D world keeps the order of its contacts, which changes the next episode's physics."""
    return _entry_point(env_id).startswith("gymnasium.envs.box2d")


def is_known(env_id: str) -> bool:
    """Whether several instances are known to live in one process without disturbing each other."""
    return resets_completely(env_id) or carries_state_over(env_id) or env_id.startswith(_DMC)


def uses_mujoco(env_id: str) -> bool:
    return env_id.startswith(_DMC) or "mujoco" in _entry_point(env_id)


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
    can_wait = game.get_wrapper_attr("get_action_meanings")()[0] == "NOOP"  # two board games cannot
    env = gym.wrappers.AtariPreprocessing(game, frame_skip=skip, noop_max=30 * can_wait)
    return gym.wrappers.TimeLimit(env, limit) if limit else env


def _with_limit_passed_on(env: gym.Env, kwargs: Mapping[str, Any]) -> gym.Env:
    """`gymnasium.make` keeps that argument to itself, even from a task that has one of the same name."""
    spec = gym.spec(env.unwrapped.spec.id) if env.unwrapped.spec else None
    if not (spec and spec.entry_point):
        return env
    creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    if LIMIT not in arguments_taken(creator, env):
        return env
    env.close()
    spec = dataclasses.replace(spec, kwargs={**spec.kwargs, LIMIT: kwargs[LIMIT]})
    return Relimited(gym.make(spec, disable_env_checker=True, **kwargs))


def _quiet_for(env_id: str, kwargs: Mapping[str, Any]) -> contextlib.AbstractContextManager[None]:
    if "BulletEnv" in env_id:
        return _silence()
    if _entry_point(env_id).startswith("gymnasium.envs.mujoco") and "xml_file" not in kwargs:
        return _without_deprecations()
    return contextlib.nullcontext()


def make_env(env_id: str, kwargs: Mapping[str, Any], pass_limit_on: bool = False) -> gym.Env:
    if env_id.startswith(_ATARI):
        return _make_atari(env_id, kwargs)
    if env_id.startswith(_DMC):
        with warnings.catch_warnings(action="ignore"):  # of a display, which only a video needs
            importlib.import_module("dm_control.suite")
            importlib.import_module("shimmy")  # registers the ids
    _register_bullet_ids()
    with _quiet_for(env_id, kwargs):
        env = gym.make(env_id, disable_env_checker=True, **kwargs)
        env = _with_limit_passed_on(env, kwargs) if pass_limit_on else env
    if env_id.startswith(_DMC):  # Shimmy gives a step's milliseconds instead
        env.metadata = {**env.metadata, "render_fps": 1 / env.get_wrapper_attr("dt")}
    if _is_bullet(env):
        # A Bullet task's first episode differs from every later one with the same seed.
        with _silence():
            env.reset(seed=0)
    return env


def _lacks_bullet(env_id: str, error: Exception) -> bool:
    """For Bullet's own ids, and for a user's task that imports it or makes one of them."""
    if isinstance(error, ModuleNotFoundError):
        return env_id.startswith(f"{_BULLET}:") or error.name in _BULLET_MODULES
    unknown = isinstance(error, gym.error.NameNotFound) and re.match(
        r"Environment `?\w+BulletEnv\b", str(error)
    )
    return bool(unknown) and not sys.modules.get(_BULLET)


def _extra_for(env_id: str) -> str | None:
    if env_id.startswith(ENVPOOL):
        return "envpool"
    if env_id.startswith((_ATARI, _DMC)):
        return "atari" if env_id.startswith(_ATARI) else "dmc"
    entry_point = _entry_point(env_id.rpartition(":")[2])
    return next((extra for package, extra in _EXTRAS.items() if package in entry_point), None)


def missing_extra(env_id: str, extra: str) -> MissingExtra:
    problem = f"it needs the {extra} extra. Install it: pip install 'ofenet-exp[{extra}]'"
    return MissingExtra(f"env.id={env_id}: {problem} (in a checkout: pip install -e '.[{extra}]').")


def make_env_or_explain(env_id: str, kwargs: Mapping[str, Any], pass_limit_on: bool = False) -> gym.Env:
    if env_id.startswith(ENVPOOL):
        raise UsageError(f"env.id={env_id}: EnvPool's tasks are batched. Add env.api=vector.")
    with explaining_failure(env_id, kwargs):
        return make_env(env_id, kwargs, pass_limit_on)


@contextlib.contextmanager
def explaining_failure(env_id: str, kwargs: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        if extra := "bullet" if _lacks_bullet(env_id, error) else _extra_for(env_id):
            raise missing_extra(env_id, extra) from None
        raise UsageError(
            f"env.id={env_id}: {error}{where_raised(error.__cause__ or error)}. Install the module, or "
            "launch from the folder that holds it."
        ) from error
    except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv) as error:
        if _lacks_bullet(env_id, error):
            raise missing_extra(env_id, "bullet") from None
        raise UsageError(
            f"env.id={env_id}: no environment has this id.{suggest(env_id.rpartition(':')[2], gym.registry)} "
            "For one of your own, use env.id=module:Id-v0; for a PettingZoo module, env=pettingzoo."
        ) from None
    except Exception as error:
        problem = f"creating it with env.kwargs={dict(kwargs)} raised {described(error)}"
        raise UsageError(f"env.id={env_id}: {problem}") from error
