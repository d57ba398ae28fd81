"""Small tasks in a user's own units, on which no agent was tuned."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Tanks(gym.Env):
    """Two pumps (litres a second) hold two joined, leaking tanks at their wanted levels (millimetres)."""

    observation_space = spaces.Box(0, 2000, (4,), np.float64)
    action_space = spaces.Box(0, 30, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.wanted = self.np_random.uniform(400, 1400, (2, 2))
        return np.concatenate([self.level, self.wanted]), {}

    def step(self, action):
        flow = 6 * action - 3 * np.sqrt(self.level) + 0.03 * (self.level[::-1] - self.level)
        self.level = (self.level + flow).clip(0, 2000)
        error = np.abs(self.level - self.wanted).mean()
        return np.concatenate([self.level, self.wanted]), -error, False, False, {}


class Bakery(gym.Env):
    """Bake up to five trays for the day's demand, as the shelf allows. What is left over costs."""

    observation_space = spaces.Dict({"stock": spaces.Box(0, 6, (1,)), "weekday": spaces.Discrete(7)})
    action_space = spaces.Discrete(6)
    demand = (1, 0, 2, 1, 4, 5, 0)

    def seen(self):
        observation = {"stock": np.float32([self.stock]), "weekday": self.weekday}
        return observation, {"action_mask": np.arange(6) + self.stock <= 6}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.weekday = 0, int(self.np_random.integers(7))
        return self.seen()

    def step(self, action):
        assert self.stock + action <= 6, "the mask forbids it"
        sold = min(self.stock + action, self.demand[self.weekday] + self.np_random.integers(2))
        self.stock, self.weekday = self.stock + action - sold, (self.weekday + 1) % 7
        observation, info = self.seen()
        return observation, 50.0 * sold - 20 * action - 15 * self.stock, False, False, info


class Courier(gym.Env):
    """A point in the plane has to reach a goal, and pays its distance from it at each step."""

    observation_space = spaces.Dict(
        {key: spaces.Box(-2, 2, (2,)) for key in ("achieved_goal", "desired_goal")}
    )
    action_space = spaces.Box(-0.1, 0.1, (2,))

    def seen(self):
        return {"achieved_goal": np.float32(self.place), "desired_goal": np.float32(self.goal)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-1, 1, (2, 2))
        return self.seen(), {}

    def step(self, action):
        self.place = (self.place + action).clip(-2, 2)
        return self.seen(), -float(np.linalg.norm(self.place - self.goal)), False, False, {}


class Crane(gym.Env):
    """A trolley (metres) carries a swinging load (radians) to the middle of its beam."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([self.np_random.uniform(-3, 3), 0, self.np_random.uniform(-0.2, 0.2), 0])
        return self.state, {}

    def step(self, action):
        place, speed, angle, turning = self.state
        push = float(action[0]) - speed
        turning += 0.2 * (-4 * np.sin(angle) - 0.4 * push * np.cos(angle) - 0.2 * turning)
        speed += 0.2 * push
        self.state = np.array([np.clip(place + 0.2 * speed, -5, 5), speed, angle + 0.2 * turning, turning])
        return self.state, -abs(self.state[0]) - 2 * abs(self.state[2]), False, False, {}


class Lander(gym.Env):
    """A probe falls from up to 10 m, and may fire weakly or fully. It has to touch down below 1 m/s."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height, self.speed = self.np_random.uniform(5, 10), 0.0
        return np.array([self.height, self.speed]), {}

    def step(self, action):
        self.speed += 0.25 * (1.3 * action - 1.6)
        self.height = min(self.height + 0.25 * self.speed, 12)
        landed = self.height <= 0
        reward = 10 - 5 * max(0.0, -self.speed - 1) if landed else -0.1
        return np.array([self.height, self.speed]), reward, landed, False, {}


gym.register("Courier-v0", Courier, max_episode_steps=50)
gym.register("Crane-v0", Crane, max_episode_steps=50)
gym.register("Lander-v0", Lander, max_episode_steps=80)
gym.register("Tanks-v0", Tanks, max_episode_steps=50)
gym.register("Bakery-v0", Bakery, max_episode_steps=28)
