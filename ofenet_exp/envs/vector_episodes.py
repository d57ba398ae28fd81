"""The episodes of a batched simulator, which begins each row's next episode by itself."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ofenet_exp.basics.errors import Diverged
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.episodes import Stream, derive_seed
from ofenet_exp.envs.instance import Instance
from ofenet_exp.envs.vector import Sight
from ofenet_exp.envs.wrappers import SUCCESS
from ofenet_exp.interfaces import Transition


class VectorEpisodes:
    """Stands where `TrainingEnvs` would. After a step, `is_real` is false for the rows that only reset."""

    rewards: np.ndarray  # of the latest step, in float64
    successes: np.ndarray | None

    def __init__(self, env: Instance, codec: Codec, seed: int) -> None:
        self._env, self._codec, self._seed = env, codec, seed
        self.resets_late = env.facts().resets_late
        self._starts, self._has_stepped = 0, False
        self._begin()

    def _begin(self) -> None:
        sight, _ = self._env.reset(derive_seed(self._seed, Stream.TRAINING_EPISODES, self._starts))
        self.obs = self._flatten(sight)
        self._first, self.is_real = np.ones((2, len(self.obs)), bool)
        self._resetting, self._returns = np.zeros(len(self.obs), bool), np.zeros(len(self.obs))

    def _flatten(self, sight: Sight, continuing: np.ndarray | None = None) -> np.ndarray:
        """The rows that are `continuing` keep their earlier frames."""
        previous = None
        if continuing is not None and self._codec.frames:
            previous = [obs if goes_on else None for obs, goes_on in zip(self.obs, continuing, strict=True)]
        flat = self._codec.flatten_rows(sight.observations, previous, sight.masks)
        if not np.isfinite(flat).all():
            raise Diverged("observation")
        return flat

    def step(self, actions: np.ndarray) -> tuple[Transition, list[float]]:
        """The transitions, and the returns of the episodes that they ended."""
        if not np.isfinite(actions).all():
            raise Diverged("action")
        in_units, self._has_stepped = self._codec.rows_to_env_units(actions), True
        outcome, reward, terminated, truncated, info = self._env.step(in_units)
        real = self.is_real = ~self._resetting
        reward, terminated, truncated = np.where(real, reward, 0.0), terminated & real, truncated & real
        if not np.isfinite(rounded := reward.astype(np.float32)).all():
            raise Diverged("reward")
        ended, reached = terminated | truncated, self._flatten(outcome.reached, real)
        if outcome.present:
            present = self._flatten(outcome.present, ~ended)
            reached = np.where(ended[:, None], reached, present)  # only the ended rows have a last mask
        else:
            present = reached
        transition = Transition(
            self.obs, actions.copy(), rounded, reached, terminated, truncated, self._first
        )
        self.rewards, self.successes = reward, info.get(SUCCESS[0])
        self._returns += reward
        returns, self._returns[ended] = self._returns[ended].tolist(), 0.0
        self.obs, self._first = present, ended | ~real
        if self.resets_late and ended.all():  # no row has a use for the agent's next action
            self.obs = self._flatten(self._env.step(in_units)[0].reached)
        self._resetting = ended & (self.resets_late and not ended.all())
        return transition, returns

    def state_dict(self) -> dict[str, Any]:
        return {"starts": self._starts, "has_stepped": self._has_stepped}

    def replay(self, state: Mapping[str, Any]) -> bool:
        """No row can be seeded by itself, so all begin new episodes. Whether that changes nothing."""
        self._starts, self._has_stepped = state["starts"] + state["has_stepped"], False
        self._begin()
        return not state["has_stepped"]

    def close(self) -> None:
        self._env.close()
