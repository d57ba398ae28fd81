"""Environments whose episodes each have their own seed, so that one can be replayed to where it stopped."""

import enum
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ofenet_exp.basics.errors import Diverged, TaskFailed
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.instance import Instance
from ofenet_exp.envs.wrappers import MASK, success_in
from ofenet_exp.interfaces import Transition


class Stream(enum.IntEnum):
    """A run's independent sources of randomness. The numbers are part of its results."""

    NETWORKS = 0
    RANDOM_ACTIONS = 1
    TRAINING_EPISODES = 2
    EVALUATION_EPISODES = 3
    DIAGNOSIS = 4
    BUILDING = 5
    EXPORTED_EPISODES = 6


def derive_seed(seed: int, stream: Stream, *place: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(stream, *place)).generate_state(1)[0] >> 1)


def _number(name: str, value: Any) -> float:
    """Tasks give rewards and flags as arrays and tensors too."""
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        raise TaskFailed(f"the task's step gave {name}={value!r}, where Gymnasium has one number") from None


class Episode:
    """One episode of one environment, in the networks' units."""

    def __init__(self, env: Instance, codec: Codec, seed: int) -> None:
        self._env, self._codec = env, codec
        self.actions: list[np.ndarray] = []
        self.total_reward = 0.0
        self.over = self.was_truncated = False
        observation, self._info = env.reset(seed=seed)
        self.obs = self.opening = self._flatten(observation)

    @property
    def success(self) -> float | None:
        """As the latest `info` has it."""
        return success_in(self._info)

    def _flatten(self, observation: Any, previous: np.ndarray | None = None) -> np.ndarray:
        if observation is None:
            raise TaskFailed("the task gave observation=None")
        flat = self._codec.flatten(
            observation, previous, self._info.get(MASK) if self._codec.spaces.masked else None
        )
        if not np.isfinite(flat).all():
            raise Diverged("observation")
        return flat

    def step(self, action: np.ndarray) -> Transition:
        """The transition has an environment axis of length one."""
        if not np.isfinite(action).all():
            raise Diverged("action")
        observation, reward, terminated, truncated, self._info = self._env.step(
            self._codec.to_env_units(action)
        )
        reward = _number("reward", reward)
        terminated, truncated = bool(terminated), bool(truncated)
        obs, self.obs = self.obs, self._flatten(observation, self.obs)
        if not math.isfinite(np.float32(reward)):
            raise Diverged("reward")
        first = not self.actions
        self.actions.append(action.copy())
        self.total_reward += reward
        self.over, self.was_truncated = terminated or truncated, truncated and not terminated
        flags = np.array([[terminated], [truncated], [first]], dtype=bool)
        return Transition(obs[None], action[None], np.array([reward], np.float32), self.obs[None], *flags)


class TrainingEnvs:
    """Several environments in step, each starting its next episode by itself."""

    resets_late = False
    is_real = np.ones(1, bool)  # no row is ever a reset

    def __init__(self, envs: Sequence[Instance], codec: Codec, seed: int) -> None:
        self._envs, self._codec, self._seed = envs, codec, seed
        self._numbers = [0] * len(envs)
        self._episodes = [self._begin(index) for index in range(len(envs))]

    def _begin(self, index: int) -> Episode:
        seed = derive_seed(self._seed, Stream.TRAINING_EPISODES, index, self._numbers[index])
        return Episode(self._envs[index], self._codec, seed)

    def _begin_next(self, index: int) -> None:
        self._numbers[index] += 1
        self._episodes[index] = self._begin(index)

    @property
    def obs(self) -> np.ndarray:
        return np.array([episode.obs for episode in self._episodes])

    def step(self, actions: np.ndarray) -> tuple[Transition, list[float]]:
        """The transitions, and the returns of the episodes that they ended."""
        steps = [episode.step(action) for episode, action in zip(self._episodes, actions, strict=True)]
        returns = []
        for index, episode in enumerate(self._episodes):
            if episode.over:
                returns.append(episode.total_reward)
                self._begin_next(index)
        if len(steps) == 1:
            return steps[0], returns
        return Transition(*map(np.concatenate, zip(*steps, strict=True))), returns

    def state_dict(self) -> dict[str, Any]:
        return {
            "numbers": list(self._numbers),
            "episodes": [
                {"actions": np.array(episode.actions), "obs": episode.obs, "return": episode.total_reward}
                for episode in self._episodes
            ],
        }

    def replay(self, state: Mapping[str, Any]) -> bool:
        """Simulators do not export all their state, so each is played again. Whether all were alike."""
        self._numbers, exact = list(state["numbers"]), True
        for index, stored in enumerate(state["episodes"]):
            episode = self._episodes[index] = self._begin(index)
            for action in stored["actions"]:
                if not episode.over:
                    episode.step(np.asarray(action))
            same = np.array_equal(episode.obs, stored["obs"]) and episode.total_reward == stored["return"]
            if episode.over or not same:
                exact = False
                self._begin_next(index)
        return exact

    def close(self) -> None:
        for env in self._envs:
            env.close()
