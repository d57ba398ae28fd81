import gymnasium as gym
import numpy as np


class Rail(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Box(-0.1, 0.1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.normal(size=1)
        return self.position, {}

    def step(self, action):
        self.position = self.position + action
        return self.position, -abs(self.position[0]), False, False, {}


gym.register("Rail-v0", Rail, max_episode_steps=50)
