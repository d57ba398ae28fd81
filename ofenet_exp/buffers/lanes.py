"""Regrouping a simulator's steps that have gaps into steps with a transition in every lane."""

import itertools
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from ofenet_exp.interfaces import Transition

_TERMINATED, _TRUNCATED, _FIRST = -3, -2, -1


class Lanes:
    """Buffers read each lane as one episode after another, so a lane's transitions wait in order.

    A lane runs dry only between two episodes. It then takes over a whole episode that waits in another
    lane, so the rows with long episodes never get far ahead.
    """

    def __init__(self, count: int, action_shape: tuple[int, ...], discrete: bool) -> None:
        self._queues: list[deque[np.ndarray]] = [deque() for _ in range(count)]
        self._action_shape, self._action_type = action_shape, np.int64 if discrete else np.float32

    def regroup(self, played: Transition, is_real: np.ndarray) -> Transition | None:
        """The oldest transition of every lane, unless a lane has none."""
        if is_real.all() and not any(self._queues):
            return played
        rows = np.column_stack(played).astype(np.float32, copy=False)
        for queue, row in itertools.compress(zip(self._queues, rows, strict=True), is_real):
            queue.append(row)
        dry = [self._queues[lane] for lane in np.flatnonzero(~is_real) if not self._queues[lane]]
        for donor in sorted(self._queues, key=len, reverse=True)[: len(dry)] if dry else ():
            dry.pop().extend(_spare_episode(donor))
        if not all(self._queues):
            return None
        return self._unpacked(np.array([queue.popleft() for queue in self._queues]), played.obs.shape[1])

    def _unpacked(self, rows: np.ndarray, obs_size: int) -> Transition:
        reward = _TERMINATED - obs_size - 1
        action = rows[:, obs_size:reward].astype(self._action_type).reshape(-1, *self._action_shape)
        obs, next_obs = rows[:, :obs_size].copy(), rows[:, reward + 1 : _TERMINATED].copy()
        return Transition(
            obs, action, rows[:, reward].copy(), next_obs, *(rows[:, _TERMINATED:].T > 0).copy()
        )

    def state_dict(self) -> dict[str, Any]:
        return {"waiting": [np.array(queue, np.float32) for queue in self._queues]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._queues = [deque(np.asarray(rows)) for rows in state["waiting"]]


def _spare_episode(queue: deque[np.ndarray]) -> list[np.ndarray]:
    """Removes the first episode that waits from its start to its end, unless nothing would be left."""
    rows, start = list(queue), None
    for place, row in enumerate(rows):
        start = place if row[_FIRST] else start
        if start is not None and (row[_TERMINATED] or row[_TRUNCATED]) and place + 1 - start < len(rows):
            queue.clear()
            queue.extend(rows[:start] + rows[place + 1 :])
            return rows[start : place + 1]
    return []
