"""A small task that has to be learned from pixels."""

from typing import Any

import gymnasium as gym
import numpy as np

SIDE, BALLS = 10, 10
_ZOOM = 24


class Catch(gym.Env):
    """Move a paddle under balls that fall straight or aslant and bounce off the walls. A catch earns 1.

    One frame does not show a ball's direction.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Box(0, 255, (SIDE, SIDE), np.uint8)
        self.action_space = gym.spaces.Discrete(3)  # left, stay, right

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._paddle, self._balls_left = SIDE // 2, BALLS
        self._drop()
        return self._frame(), {}

    def _drop(self) -> None:
        self._row, self._column = 0, int(self.np_random.integers(SIDE))
        self._drift = int(self.np_random.integers(-1, 2))

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        self._paddle = min(max(self._paddle + int(action) - 1, 1), SIDE - 2)
        if not 0 <= self._column + self._drift < SIDE:
            self._drift = -self._drift
        self._row, self._column = self._row + 1, self._column + self._drift
        landed = self._row == SIDE - 1
        reward = float(landed and abs(self._column - self._paddle) <= 1)
        if landed:
            self._balls_left -= 1
            self._drop()
        return self._frame(), reward, not self._balls_left, False, {}

    def _frame(self) -> np.ndarray:
        frame = np.zeros((SIDE, SIDE), np.uint8)
        frame[-1, self._paddle - 1 : self._paddle + 2] = frame[self._row, self._column] = 255
        return frame

    def render(self) -> Any:
        return np.kron(self._frame()[..., None], np.ones((_ZOOM, _ZOOM, 3), np.uint8))
