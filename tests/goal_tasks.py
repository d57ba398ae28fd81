"""Tasks with goals, and wrappers of rewards."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Reach(gym.Env):
    """`style` is how its author wrote `compute_reward`."""

    def __init__(self, style="batched", miss=-1.0, picture=False):
        plane = spaces.Box(-1, 1, (2,), np.float64)
        parts = {"achieved_goal": plane, "desired_goal": plane, "observation": spaces.Discrete(2)}
        self.observation_space = spaces.Dict(
            parts | {"camera": spaces.Box(0, 255, (5, 4, 3), np.uint8)} if picture else parts
        )
        self.action_space = spaces.Box(-0.2, 0.2, (2,))
        self.style, self.miss, self.picture = style, miss, picture

    def compute_reward(self, achieved, desired, info):
        radius = info["radius"] if self.style == "reads info" else 0.1
        axis = {"one pair": None, "first axis": 0, "only batches": 1}.get(self.style, -1)
        return self.miss + (np.linalg.norm(achieved - desired, axis=axis) < radius)

    def observe(self):
        seen = {"achieved_goal": self.position.copy(), "desired_goal": self.goal, "observation": 1}
        camera = self.np_random.integers(256, size=(5, 4, 3), dtype=np.uint8)
        return seen | {"camera": camera} if self.picture else seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, 2))
        return self.observe(), {}

    def step(self, action):
        self.position = (self.position + action).clip(-1, 1)
        is_there = np.linalg.norm(self.position - self.goal) < 0.1
        reward = self.miss + is_there - (self.style == "disagrees")
        return self.observe(), reward, False, False, {"is_success": is_there}


class Flip(gym.Env):
    """The bit flipping of the paper on hindsight. With `masked`, a bit may not be flipped twice running."""

    def __init__(self, bits=3, masked=False):
        self.observation_space = spaces.Dict(
            achieved_goal=spaces.MultiBinary(bits), desired_goal=spaces.MultiBinary(bits)
        )
        self.action_space, self.masked = spaces.Discrete(bits, start=1), masked

    def compute_reward(self, achieved, desired, info):
        return -(achieved ^ desired).any(-1).astype(float)  # which floats would not allow

    def observe(self, flipped=None):
        info = {"action_mask": np.arange(len(self.bits)) != flipped} if self.masked else {}
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal.copy()}, info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.action_space.n), dtype=np.int8)
        return self.observe()

    def step(self, action):
        self.bits[action - 1] ^= 1
        (observation, info), reward = self.observe(action - 1), self.compute_reward(self.bits, self.goal, {})
        return observation, reward, reward == 0, False, info | {"is_success": reward == 0}


class Tripled(gym.RewardWrapper):
    def reward(self, reward):
        return 3 * reward


class Bonus(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + 1, *rest


gym.register("Reach-v0", Reach, max_episode_steps=17)
gym.register("Flip-v0", Flip, max_episode_steps=17)
