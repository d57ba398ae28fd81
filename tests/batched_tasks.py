"""Batched simulators whose observations say where they come from."""

import importlib

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

built = []


class Clocks(VectorEnv):
    """Row i shows [i, episode, step, its last action] and has episodes of 2 + 3i steps, each of which pays 1.

    Even episodes terminate and odd ones are truncated. It writes every step into the same memory. With
    `tensors` it is like ManiSkill: torch in and out, and a whole batch as `final_observation`.
    """

    def __init__(
        self, num_envs, mode="NextStep", declared="same", tensors=False, gives_last=True, wins_at=0, **_
    ):
        self._wins_at = wins_at  # the step that succeeds, unless that is the last
        self.num_envs, self._late, self._tensors, self._gives_last = (
            num_envs,
            mode == "NextStep",
            tensors,
            gives_last,
        )
        declared = mode if declared == "same" else declared
        self.metadata = {"autoreset_mode": AutoresetMode(declared)} if declared else {}
        self.single_observation_space = spaces.Box(0, 1e4, (4,))
        self.single_action_space = spaces.Box(10, 14, (1,))
        self._shown, self.transitions = np.zeros((num_envs, 4), np.float32), []
        self._given = importlib.import_module("torch").from_numpy if tensors else np.asarray
        built.append(self)

    def reset(self, seed=None, options=None):
        self._shown[:], self._over = 0, np.zeros(self.num_envs, bool)
        self._shown[:, 0] = np.arange(self.num_envs)
        return self._given(self._shown), {}

    def _begin(self, rows):
        self._shown[rows, 1] += 1
        self._shown[rows, 2:] = 0

    def step(self, actions):
        assert isinstance(actions, np.ndarray) != self._tensors
        real, shown = ~self._over, self._shown
        self.transitions += map(tuple, shown[real, :3].tolist())
        shown[:, 2] += 1
        shown[:, 3] = np.asarray(actions)[:, 0]
        self._begin(self._over)
        ended = shown[:, 2] == 2 + 3 * shown[:, 0]
        flags, info = (
            (ended & (shown[:, 1] % 2 == 0), ended & (shown[:, 1] % 2 == 1)),
            {"success": shown[:, 2] == self._wins_at if self._wins_at else ended},
        )
        if self._late:
            self._over = ended
        elif ended.any():
            last = {"final_observation": self._given(shown.copy())} if self._gives_last else {}
            info = {"success": info["success"] & ~ended, "final_info": info, **last}
            self._begin(ended)
        return *map(self._given, (shown, real.astype(np.float32), *flags)), info


class Lamps(gym.Env):
    """For Gymnasium's SyncVectorEnv: a picture of the step, a mask, and episodes of 2 to 5 steps."""

    observation_space = spaces.Dict(picture=spaces.Box(0, 255, (3, 3), np.uint8), step=spaces.Discrete(6))
    action_space = spaces.Discrete(3, start=1)

    def __init__(self):
        self.metadata = {"render_modes": []}

    def _look(self):
        mask = np.arange(3) != self._step % 3
        return {"picture": np.full((3, 3), 1 + self._step, np.uint8), "step": self._step}, {
            "action_mask": mask
        }

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self._step, self._length = 0, self.np_random.integers(2, 6)
        return self._look()

    def step(self, action):
        assert action - 1 != self._step % 3
        self._step += 1
        observation, info = self._look()
        return observation, 1.0, False, self._step == self._length, info


def pool(num_envs, **kwargs):
    import envpool

    return envpool.make_gymnasium("CartPole-v1", num_envs=num_envs, **kwargs)


gym.register("Clocks-v0", vector_entry_point=Clocks)
gym.register("Lamps-v0", Lamps)
gym.register("OwnPool-v0", vector_entry_point=pool)
