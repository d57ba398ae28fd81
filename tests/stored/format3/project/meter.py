
import gymnasium as gym
import numpy as np


class Meter(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, luck=0.0, goal=None):
        self.luck, self.goal = luck, goal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.draw = self.np_random.uniform(-1, 1)
        return np.float32([self.draw]), {}

    def step(self, action):
        info = {"is_success": True} if self.goal is not None and action[0] + self.draw > self.goal else {}
        return np.float32([self.draw]), float(action[0]) + self.luck * self.draw, False, False, info


gym.register("Meter-v0", Meter, max_episode_steps=5)
gym.register("Unending-v0", Meter)
