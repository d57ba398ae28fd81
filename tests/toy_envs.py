"""Environments as users write them, some of them faulty."""

import ctypes
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Drift(gym.Env):
    """Steer a point to zero, with float64 observations and lopsided action bounds.

    `fault` strikes at this instance's `fault_at`-th step. While the file `gate` exists, steps are slow.
    """

    def __init__(self, fault=None, fault_at=40, gate=None, terminate_at=None):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = spaces.Box(np.float32([2, -10]), np.float32([4, 0]))
        self.fault, self.fault_at, self.gate, self.terminate_at = fault, fault_at, gate, terminate_at
        self.lifetime_steps = 0

    def observe(self):
        return self.position.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        generator = np.random.default_rng() if self.fault == "unseeded" else self.np_random
        self.position, self.steps = generator.normal(size=2), 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        self.lifetime_steps += 1
        if self.gate and Path(self.gate).exists():
            time.sleep(0.05)
        self.position += 0.1 * (action - [3, -5])
        reward = -float(np.abs(self.position).sum())
        if self.lifetime_steps == self.fault_at:
            match self.fault:
                case "observation":
                    self.position[0] = np.nan
                case "reward":
                    reward = np.inf
                case "huge_reward":
                    reward = 1e38
                case "raise":
                    raise RuntimeError("the simulator broke")
                case "segfault":
                    ctypes.string_at(0)
                case "killed":
                    os.kill(os.getpid(), 9)
        return self.observe(), reward, self.steps == self.terminate_at, False, {}


class Nested(Drift):
    def __init__(self):
        super().__init__()
        parts = {
            "where": spaces.Box(-np.inf, np.inf, (2, 2), np.float64),
            "side": spaces.Discrete(2, start=1),
        }
        self.observation_space = spaces.Dict(parts)

    def observe(self):
        return {"where": np.outer(self.position, [1, 2]), "side": 1 + int(self.position[0] > 0)}


class Unbounded(Drift):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.Box(-np.inf, np.inf, (2,))


class Painted(Drift):
    """The point as a colour image, with its channels last."""

    def __init__(self, **options):
        super().__init__(**options)
        self.observation_space = spaces.Box(0, 255, (5, 4, 3), np.uint8)

    def observe(self):
        return (127 + 127 * np.sin(np.arange(30)[:, None] * self.position)).astype(np.uint8).reshape(5, 4, 3)


class Switched(gym.ActionWrapper):
    """Any of the above, with three actions that are numbered from 1."""

    def __init__(self, painted=False, **options):
        super().__init__((Painted if painted else Drift)(**options))
        self.action_space = spaces.Discrete(3, start=1)

    def action(self, action):
        return np.float32([action + 1, -5 * (action - 1)])


gym.register("Switched-v0", lambda **options: Switched(**options), max_episode_steps=17)
for kind in (Drift, Nested, Unbounded, Painted):
    gym.register(f"{kind.__name__}-v0", kind, max_episode_steps=17)
