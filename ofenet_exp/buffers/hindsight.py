"""Hindsight experience replay (Andrychowicz et al. 2017): other goals, given as transitions are sampled."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.interfaces import Batch

_RELABELLED_SHARE = 0.8
_ABOVE_ANY_NUMBER = 2**48


class Goals(NamedTuple):
    achieved: slice  # of a flat observation
    desired: slice
    rewards: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of achieved and desired goals, a row each


class EpisodeBounds:
    """Where a buffer's episodes begin and end. They follow from its rows, so no checkpoint holds them."""

    def __init__(self, buffer: ReplayBuffer) -> None:
        self._buffer, self._indexed = buffer, 0
        # The number of each episode's first row, after an offset for its environment. Zeros divide those.
        self._starts = np.arange(buffer.num_envs + 1) * _ABOVE_ANY_NUMBER

    def _offsets(self, numbers: np.ndarray) -> np.ndarray:
        return numbers % self._buffer.num_envs * _ABOVE_ANY_NUMBER

    def _index_new_rows(self, oldest: int, count: int) -> None:
        new = np.arange(max(self._indexed, oldest), count)
        if len(firsts := new[self._buffer.begin_episodes(torch.from_numpy(new)).cpu().numpy()]):
            numbers = self._starts % _ABOVE_ANY_NUMBER
            kept = self._starts[(numbers >= oldest) | (numbers == 0)]
            self._starts = np.sort(np.append(kept, firsts + self._offsets(firsts)), kind="stable")
        self._indexed = count

    def steps_around(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many stored steps of each row's episode come before it, and how many after it."""
        buffer, offsets = self._buffer, self._offsets(numbers)
        oldest = buffer.count - len(buffer)
        self._index_new_rows(oldest, buffer.count)
        following = self._starts.searchsorted(numbers + offsets, side="right")
        start, stop = (self._starts[following + side] - offsets for side in (-1, 0))
        before, after = numbers - np.maximum(start, oldest), np.minimum(stop, buffer.count) - 1 - numbers
        return before // buffer.num_envs, after // buffer.num_envs


class Hindsight:
    """An episode that is still going on counts as far as it has come."""

    def __init__(self, buffer: ReplayBuffer, strategy: str, goals: Goals) -> None:
        self._buffer, self._strategy, self._goals = buffer, strategy, goals
        self._bounds = EpisodeBounds(buffer)

    def _achieved(self, numbers: np.ndarray, steps_on: np.ndarray) -> np.ndarray:
        later = torch.from_numpy(numbers + steps_on * self._buffer.num_envs)
        return self._buffer.next_entries(later, self._goals.achieved).cpu().numpy()

    def relabel(self, batch: Batch, numbers: Tensor, gamma: float, n_step: int) -> None:
        """In place, four rows in five of the raw batch of these numbers. Terminations stay as they were."""
        choices, lots = torch.rand(2, *numbers.shape, dtype=torch.float64).numpy()
        if not (chosen := choices < _RELABELLED_SHARE).any():
            return
        own, lots = numbers.cpu().numpy()[chosen], lots[chosen]
        before, after = self._bounds.steps_around(own)
        earliest = {"future": 0, "final": after, "episode": -before}[self._strategy]
        goals = self._achieved(own, earliest + (lots * (after - earliest + 1)).astype(np.int64))
        rows, ahead = np.nonzero(np.arange(n_step) <= after[:, None])
        rewards = self._goals.rewards(self._achieved(own[rows], ahead), goals[rows])
        places = tuple(torch.as_tensor(index, device=batch.obs.device) for index in chosen.nonzero())
        batch.reward[places] = batch.reward.new_tensor(np.bincount(rows, gamma**ahead * rewards))
        for obs in (batch.obs, batch.next_obs):
            obs[..., self._goals.desired][places] = obs.new_tensor(goals)

    def as_if_desired(self, obs: Tensor) -> Tensor:
        """Each with what it has achieved for its goal."""
        (relabelled := obs.clone())[:, self._goals.desired] = obs[:, self._goals.achieved]
        return relabelled

    def newest_episode(self, env: int) -> np.ndarray:
        """The rewards of an environment's latest episode, had its goal been where it ended."""
        last = np.array([self._buffer.count - self._buffer.num_envs + env])
        achieved = self._achieved(last, np.arange(-self._bounds.steps_around(last)[0][0], 1))
        return self._goals.rewards(achieved, achieved[[-1] * len(achieved)])
