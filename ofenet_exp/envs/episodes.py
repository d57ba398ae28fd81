"""Environments whose episodes each have their own seed, so that one can be replayed to where it stopped."""

import enum
import math
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ofenet_exp.envs.codec import Codec
from ofenet_exp.errors import Diverged
from ofenet_exp.interfaces import Transition


class Stream(enum.IntEnum):
    """A run's independent sources of randomness. The numbers are part of its results."""

    NETWORKS = 0
    RANDOM_ACTIONS = 1
    TRAINING_EPISODES = 2
    EVALUATION_EPISODES = 3
    DIAGNOSIS = 4


def derive_seed(seed: int, stream: Stream, *place: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(stream, *place)).generate_state(1)[0] >> 1)


class Episode:
    """One episode of one environment, in the networks' units."""

    def __init__(self, env: gym.Env, codec: Codec, seed: int) -> None:
        self._env, self._codec = env, codec
        self.actions: list[np.ndarray] = []
        self.total_reward = 0.0
        self.over = False
        self.obs = self._flatten(env.reset(seed=seed)[0])

    def _flatten(self, observation: Any, previous: np.ndarray | None = None) -> np.ndarray:
        flat = self._codec.flatten(observation, previous)
        if not np.isfinite(flat).all():
            raise Diverged("observation")
        return flat

    def step(self, action: np.ndarray) -> Transition:
        """The transition has an environment axis of length one."""
        if not np.isfinite(action).all():
            raise Diverged("action")
        observation, reward, terminated, truncated, _ = self._env.step(self._codec.to_env_units(action))
        reward = np.asarray(reward, dtype=np.float64).item()
        obs, self.obs = self.obs, self._flatten(observation, self.obs)
        if not math.isfinite(np.float32(reward)):
            raise Diverged("reward")
        first = not self.actions
        self.actions.append(action.copy())
        self.total_reward += reward
        self.over = bool(terminated or truncated)
        flags = np.array([[terminated], [truncated], [first]], dtype=bool)
        return Transition(obs[None], action[None], np.array([reward], np.float32), self.obs[None], *flags)


class TrainingEnvs:
    """Several environments in step, each starting its next episode by itself."""

    def __init__(self, envs: Sequence[gym.Env], codec: Codec, seed: int) -> None:
        self._envs, self._codec, self._seed = envs, codec, seed
        self._numbers = [0] * len(envs)
        self._episodes = [self._begin(index) for index in range(len(envs))]
        self.replayed_exactly = True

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

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Simulators do not export all their state, so each episode is played again from its seed."""
        self._numbers = list(state["numbers"])
        for index, stored in enumerate(state["episodes"]):
            episode = self._episodes[index] = self._begin(index)
            for action in stored["actions"]:
                if not episode.over:
                    episode.step(np.asarray(action))
            same = np.array_equal(episode.obs, stored["obs"]) and episode.total_reward == stored["return"]
            if episode.over or not same:
                self.replayed_exactly = False
                self._begin_next(index)

    def close(self) -> None:
        for env in self._envs:
            env.close()
