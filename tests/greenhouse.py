"""A user's task of several agents with one reward: three heaters in a row of bays, and a vent."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

HEATERS, HOURS = ("heater_0", "heater_1", "heater_2"), 24


class Greenhouse(ParallelEnv):
    """A heater sees its own bay's °C and the crop's wish, and heat leaks between bays.

    The vent sees the damp. Opening it dries the air, and chills every bay.
    """

    def __init__(self):
        self.metadata, self.render_mode = {"name": "greenhouse"}, None
        self.possible_agents = [*HEATERS, "vent"]
        self._bay, self._air = spaces.Box(-50, 100, (2,)), spaces.Box(0, 100, (1,))
        self._kilowatts, self._flap = spaces.Box(0, 6, (1,)), spaces.Discrete(2)

    def observation_space(self, agent):
        return self._air if agent == "vent" else self._bay

    def action_space(self, agent):
        return self._flap if agent == "vent" else self._kilowatts

    def reset(self, seed=None, options=None):
        generator, self.agents = np.random.default_rng(seed), list(self.possible_agents)
        self._degrees, self._wishes = generator.uniform(12, 28, (2, len(HEATERS)))
        self._damp, self._hour = generator.uniform(40, 80), 0
        return self._look(), {name: {} for name in self.agents}

    def _look(self):
        bays = np.stack([self._degrees, self._wishes], 1).astype(np.float32)
        return {**dict(zip(HEATERS, bays, strict=True)), "vent": np.array([self._damp], np.float32)}

    def step(self, actions):
        names, is_open = self.agents, int(actions["vent"])
        leak = 0.05 * np.diff(np.pad(self._degrees, 1, "edge"), 2)
        loss = (0.15 + 0.05 * is_open) * (self._degrees - 5)
        self._degrees = self._degrees + np.concatenate([actions[name] for name in HEATERS]) + leak - loss
        self._damp, self._hour = np.clip(self._damp + 5 - 15 * is_open, 0, 100), self._hour + 1
        reward = -float(np.abs(self._degrees - self._wishes).mean() + abs(self._damp - 60) / 10)
        over = self._hour == HOURS
        self.agents = [] if over else names
        same = (dict.fromkeys(names, value) for value in (reward, False, over))
        return self._look(), *same, {name: {} for name in names}


def parallel_env():
    return Greenhouse()
