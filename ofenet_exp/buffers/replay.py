"""A ring of raw one-step transitions. N-step returns are put together when they are sampled."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.interfaces import Batch, Setup, Spaces, Transition
from ofenet_exp.rows import Rows

_REWARD, _TERMINATED, _FIRST = -3, -2, -1
_GPU_SHARE = 0.5  # of the free memory; the rest is for the networks and for other runs


class ReplayBuffer:
    """One float32 row for each transition: obs, action, next_obs, reward, terminated, first."""

    def __init__(self, setup: Setup, size: int) -> None:
        self.device, self.num_envs = setup.device, setup.num_envs
        self.capacity = min(size, setup.max_transitions)
        self.widths = self._widths(setup.spaces)
        too_large = self.device.type == "cuda" and (
            self.bytes_for(setup.spaces, self.capacity) > _GPU_SHARE * torch.cuda.mem_get_info(self.device)[0]
        )
        self.table = torch.empty(self.capacity, sum(self.widths), device="cpu" if too_large else self.device)
        self.count = 0  # ever added; transition number i lives in row i % capacity

    @staticmethod
    def _widths(spaces: Spaces) -> list[int]:
        return [spaces.obs_size, 1 if spaces.discrete else spaces.action_size, spaces.obs_size, 3]

    @classmethod
    def bytes_for(cls, spaces: Spaces, transitions: int) -> int:
        return 4 * sum(cls._widths(spaces)) * transitions

    def __len__(self) -> int:
        return min(self.count, self.capacity)

    def add(self, transition: Transition) -> None:
        t = transition
        rows = np.column_stack([t.obs, t.action, t.next_obs, t.reward, t.terminated, t.first])
        if self.table.is_cpu and len(rows) == 1:  # the usual case, and NumPy is quicker at so little
            self.table.numpy()[self.count % self.capacity] = rows
            self.count += 1
        else:
            self._append(torch.from_numpy(rows.astype(np.float32, copy=False)))

    def _append(self, rows: Tensor) -> None:
        while len(rows):
            slot = self.count % self.capacity
            fitting = min(len(rows), self.capacity - slot)
            self.table[slot : slot + fitting] = rows[:fitting]
            self.count += fitting
            rows = rows[fitting:]

    def sample(self, *shape: int, gamma: float = 1.0, n_step: int = 1) -> Batch:
        """Uniform transitions, with `shape` as their leading axes."""
        numbers = torch.randint(self.count - len(self), self.count, shape, device=self.table.device)
        return self.gather(numbers, gamma, n_step)

    def gather(self, numbers: Tensor, gamma: float = 1.0, n_step: int = 1) -> Batch:
        """Returns stop early at an episode's end and at the newest transition."""
        rows = self._rows(numbers)
        obs, action, next_obs, _ = rows.split_with_sizes(self.widths, -1)
        reward, discount = rows[..., _REWARD], gamma * (1 - rows[..., _TERMINATED])
        going_on: Tensor | bool = True
        for ahead in range(1, n_step):
            later = numbers + ahead * self.num_envs
            rows = self._rows(later.clamp(max=self.count - 1))
            going_on = (later < self.count).to(self.device) & (rows[..., _FIRST] == 0) & going_on
            reward = torch.where(going_on, reward + discount * rows[..., _REWARD], reward)
            discount = torch.where(going_on, discount * gamma * (1 - rows[..., _TERMINATED]), discount)
            next_obs = torch.where(going_on[..., None], rows.split_with_sizes(self.widths, -1)[2], next_obs)
        return Batch(obs, action, reward, next_obs, discount)

    def _rows(self, numbers: Tensor) -> Tensor:
        slots = numbers % self.capacity if self.count > self.capacity else numbers
        return torch.embedding(self.table, slots).to(self.device)

    def state_dict(self) -> dict[str, Rows]:
        stop = self.count

        def pieces(number: int) -> Iterator[Tensor]:
            while number < stop:
                slot = number % self.capacity
                piece = self.table[slot : slot + stop - number]
                yield piece
                number += len(piece)

        return {"rows": Rows(stop - len(self), stop, pieces)}

    def load_state_dict(self, state: Mapping[str, Rows]) -> None:
        rows = state["rows"]
        self.count = rows.start
        for piece in rows.pieces(rows.start):
            self._append(piece)
