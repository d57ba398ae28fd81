"""The steps that an on-policy agent has taken since it last learned."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ofenet_exp.interfaces import Spaces, Transition


def obs_type(spaces: Spaces) -> np.dtype:
    return np.dtype(np.uint8 if spaces.pixels == spaces.obs_size else np.float32)


class Rollout:
    def __init__(self, spaces: Spaces, length: int) -> None:
        self._length, self._obs_type = length, obs_type(spaces)
        self._steps: list[Transition] = []
        self._real: list[np.ndarray] = []  # for each step, the rows that did more than reset
        self._transitions = 0

    @staticmethod
    def bytes_for(spaces: Spaces, transitions: int) -> int:
        return (2 * spaces.obs_size * obs_type(spaces).itemsize + 4 * spaces.action_size) * transitions

    @property
    def steps_taken(self) -> int:
        return len(self._steps)

    @property
    def full(self) -> bool:
        return bool(self._steps) and self._transitions >= self._length * len(self._real[0])

    @property
    def is_real(self) -> np.ndarray | None:
        """[time, environment], or None if no row is a reset."""
        return None if (real := np.array(self._real)).all() else real

    def add(self, transition: Transition, is_real: np.ndarray | None = None) -> None:
        """Rows that only reset hold a place, and more steps make up for them."""
        self._real.append(np.ones(len(transition.reward), bool) if is_real is None else is_real)
        self._transitions += int(np.count_nonzero(self._real[-1]))
        obs, next_obs = (part.astype(self._obs_type) for part in (transition.obs, transition.next_obs))
        self._steps.append(transition._replace(obs=obs, next_obs=next_obs))

    def _columns(self) -> list[np.ndarray]:
        return [np.array(column) for column in zip(*self._steps, strict=True)]

    def drain(self) -> Transition:
        """Everything, with the leading axes [time, environment]."""
        columns, self._steps, self._real, self._transitions = self._columns(), [], [], 0
        return Transition(*columns)

    def state_dict(self) -> dict[str, Any]:
        return {"columns": self._columns(), **({} if (real := self.is_real) is None else {"real": real})}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._steps = [Transition(*step) for step in zip(*state["columns"], strict=True)]
        self._real = list(state.get("real", (np.ones(len(step.reward), bool) for step in self._steps)))
        self._transitions = int(np.sum(self._real))
