"""Tasks whose right score is known: some ignore the actions, and the others show the answer."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

NOTHING = np.zeros(1, np.float32)


class Wage(gym.Env):
    """Pays 3 a step, and is at its goal in steps 5 and 6 alone."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(-1, 1, (2,))
    shift = None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return NOTHING, {}

    def step(self, action):
        self.steps += 1
        return NOTHING, 3.0, False, self.steps == self.shift, {"success": self.steps in (5, 6)}


class Shift(Wage):
    def __init__(self, max_episode_steps=12):
        self.shift = max_episode_steps


class Siren(Wage):
    shift = 12


class Lottery(Wage):
    """Its pay is drawn at the fourth step, from a space or from a generator of its own."""

    def __init__(self, source):
        self.prizes, self.generator, self.source = spaces.Box(0, 1, ()), np.random.default_rng(), source

    def step(self, action):
        draws = {"space": self.prizes.sample, "actions": lambda: self.action_space.sample()[0]}
        pay = draws.get(self.source, self.generator.random)() if self.steps == 3 else 0
        return NOTHING, float(pay), *super().step(action)[2:]


class Faulty(Wage):
    def __init__(self, at):
        self.at = at
        self.stumble(-1)

    def stumble(self, step):
        if step == self.at:
            return {}["gear"]

    def step(self, action):
        self.stumble(self.steps)
        return super().step(action)


class Quiz(gym.Env):
    """Twenty questions that show their answers. A right one pays `prize`, on top of `fee`."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, swing=1.0, offset=0.0, prize=1.0, fee=0.0):
        self.swing, self.offset, self.prize, self.fee = swing, offset, prize, fee

    def question(self):
        return np.array([0, self.offset + self.swing * (2 * self.answer - 1)])

    def ask(self):
        self.answer = int(self.np_random.random() < 0.5)
        return self.question()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.ask(), {}

    def step(self, action):
        pay = self.fee + self.prize * (action == self.answer)
        return self.ask(), pay, False, False, {}


class Planes(Quiz):
    def __init__(self, shape=(5, 5, 2), bound=1):
        super().__init__()
        self.observation_space = spaces.Box(0, bound, shape, np.uint8)

    def question(self):
        picture = np.zeros(self.observation_space.shape, np.uint8)
        picture[2, 2, self.answer] = self.observation_space.high.max()
        return picture


class Dated(Quiz):
    observation_space = spaces.Box(0, 2**32 - 1, (1,), np.uint32)

    def reset(self, *, seed=None, options=None):
        self.date = np.uint32([1_700_000_001 + seed % 9])
        return super().reset(seed=seed)

    def question(self):
        return self.date


class Lanes(Quiz):
    observation_space = spaces.Discrete(3)

    def question(self):
        return 2 - 3 * self.answer


class Zigzag(Quiz):
    """Pays for each change of action, and shows nothing."""

    def question(self):
        return np.ones(2)

    def step(self, action):
        changed, self.answer = action != self.answer, action
        return self.question(), float(changed), False, False, {}


class Relay:
    """Two runners who earn 1 a step, for as long as their constructor says."""

    possible_agents: ClassVar = ["first", "second"]

    def __init__(self, max_episode_steps=4):
        self.length = max_episode_steps

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def reset(self, seed=None, options=None):
        self.agents, self.steps = self.possible_agents, 0
        return self.each(0), self.each({})

    def step(self, actions):
        self.steps += 1
        return (
            self.each(0),
            self.each(1),
            self.each(False),
            self.each(self.steps == self.length),
            self.each({"success": self.steps == 1}),
        )


def parallel_env(**arguments):
    return Relay(**arguments)


for kind in (Wage, Lottery, Faulty):
    gym.register(f"{kind.__name__}-v0", kind, max_episode_steps=10)
for kind in (Quiz, Planes, Dated, Lanes, Zigzag):
    gym.register(f"{kind.__name__}-v0", kind, max_episode_steps=20)
gym.register("Shift-v0", Shift)
gym.register("Siren-v0", Siren)
gym.register("Rehired-v0", lambda: gym.make("Wage-v0", disable_env_checker=True))
