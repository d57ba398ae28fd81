"""The wrappers behind a task's settings, and finding those that keep statistics."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

# The keys of an `info` that are read
MASK = "action_mask"
SUCCESS = ("is_success", "success")
SUCCESS_ON_THE_WAY = "success within the repeat"


class ActionRepeat(gym.Wrapper):
    def __init__(self, env: gym.Env, times: int) -> None:
        super().__init__(env)
        self._times = times

    def step(self, action: Any) -> Any:
        total: Any = 0.0
        for _ in range(self._times):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total = total + reward
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


def success_in(info: Any) -> float | None:
    """Of several goals, all have to be met. None if it does not say."""
    given = [key for key in SUCCESS if (info or {}).get(key) is not None]
    return float(any(np.nan_to_num(np.asarray(info[key], float)).all() for key in given)) if given else None


class LastingSuccess(gym.Wrapper):
    """After a step that succeeds, every `info` of the episode says so."""

    _succeeded = False

    def reset(self, **options: Any) -> Any:
        self._succeeded = False
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        *results, info = self.env.step(action)
        self._succeeded |= bool(success_in(info) or (info or {}).get(SUCCESS_ON_THE_WAY))
        return *results, {**(info or {}), SUCCESS[0]: True} if self._succeeded else info


class WithMask(gym.Wrapper):
    """Puts the mask in the `info`, wherever the task gives it. None if it gives none."""

    def _marked(self, observation: Any, info: Any) -> dict[str, Any]:
        info = dict(info or {})
        if info.get(MASK) is None and isinstance(observation, Mapping):
            info[MASK] = observation.get(MASK)
        if info.get(MASK) is None and self.env.has_wrapper_attr("action_masks"):
            masks = self.env.get_wrapper_attr("action_masks")
            info[MASK] = masks() if callable(masks) else masks
        return info

    def reset(self, **options: Any) -> Any:
        observation, info = reset_result(self.env.reset(**options))
        return observation, self._marked(observation, info)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._marked(observation, info)


def reset_result(result: Any) -> tuple[Any, Any]:
    """A bare observation of two numbers would unpack too."""
    if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1] or {}, Mapping)):
        raise TypeError(f"it returned a {type(result).__name__} that is not (observation, info)")
    return result[0], result[1]


def keeping_statistics(env: gym.Env | gym.vector.VectorEnv) -> list[str]:
    """The wrappers that hold a running mean and variance, as Gymnasium's two normalisers do."""
    found = []
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        parts = [part for part in vars(env).values() if not isinstance(part, np.ndarray | np.generic)]
        if any(all(hasattr(part, name) for name in ("mean", "var", "update")) for part in parts):
            found.append(type(env).__name__)
        env = env.env
    return found
