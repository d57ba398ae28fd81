"""A ring of raw one-step transitions. N-step returns are put together when they are sampled."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.buffers.frames import Frames
from ofenet_exp.buffers.ring import Ring
from ofenet_exp.errors import UsageError
from ofenet_exp.interfaces import Batch, Setup, Spaces, Transition
from ofenet_exp.rows import Rows

_REWARD, _TERMINATED, _FIRST = -3, -2, -1
_SPARE_DRAWS = 8
_GPU_SHARE = 0.5  # of the free memory; the rest is for the networks and for other runs


class ReplayBuffer(Ring):
    """A float32 row for each transition: obs, action, next_obs, reward, terminated, first.

    Images are kept apart, in `Frames`.
    """

    def __init__(self, setup: Setup, size: int, normalize: Callable[[Tensor], Tensor] | None = None) -> None:
        """`normalize` is applied to the observations of every batch."""
        self._normalize = normalize
        self.device, self.num_envs, self._spaces = setup.device, setup.num_envs, setup.spaces
        capacity, self.widths = min(size, setup.max_transitions), self._widths(setup.spaces)
        self._frames = Frames(setup.spaces, capacity, setup.num_envs) if setup.spaces.image else None
        on_host = self._frames or (
            self.device.type == "cuda"
            and self.bytes_for(setup.spaces, capacity) > _GPU_SHARE * torch.cuda.mem_get_info(self.device)[0]
        )
        super().__init__(torch.empty(capacity, sum(self.widths), device="cpu" if on_host else self.device))

    @staticmethod
    def _widths(spaces: Spaces) -> list[int]:
        obs_size = spaces.obs_size - spaces.pixels
        return [obs_size, (len(spaces.choices) or 1) if spaces.discrete else spaces.action_size, obs_size, 3]

    @classmethod
    def bytes_for(cls, spaces: Spaces, transitions: int) -> int:
        frame = Frames.bytes_each(spaces) if spaces.image else 0
        return (4 * sum(cls._widths(spaces)) + frame) * transitions

    def add(self, transition: Transition) -> None:
        t = transition
        if self._frames:
            self._frames.add(t)
            t = t._replace(obs=t.obs[:, self._spaces.pixels :], next_obs=t.next_obs[:, self._spaces.pixels :])
        rows = np.column_stack([t.obs, t.action, t.next_obs, t.reward, t.terminated, t.first])
        if self.table.is_cpu and len(rows) == 1:  # the usual case, and NumPy is quicker at so little
            self.table.numpy()[self.count % self.capacity] = rows
            self.count += 1
        else:
            self.append(torch.from_numpy(rows.astype(np.float32, copy=False)))

    def sample(self, *shape: int, gamma: float = 1.0, n_step: int = 1) -> Batch:
        """Uniform transitions, with `shape` as their leading axes."""
        numbers = torch.randint(self.count - len(self), self.count, shape, device=self.table.device)
        return self.gather(numbers, gamma, n_step)

    def sample_for_extractor(self, size: int, sequence_length: int = 0) -> Batch:
        """One-step transitions, or sequences of them, with a discrete action as one-hot."""
        batch = self.gather(self._sequences(size, sequence_length)) if sequence_length else self.sample(size)
        return batch._replace(action=self._spaces.one_hot(batch.action)) if self._spaces.discrete else batch

    def _sequences(self, size: int, length: int) -> Tensor:
        """The numbers [size, length] of successive steps, uniform over all that lie within one episode."""
        device = self.table.device
        offsets = self.num_envs * torch.arange(length, device=device)
        oldest, end = self.count - len(self), self.count - self.num_envs * (length - 1)

        def unbroken(starts: Tensor) -> Tensor:
            slots = (starts[:, None] + offsets[1:]) % self.capacity
            return starts[~self.table[slots, _FIRST].any(1)]

        starts = offsets[:0]
        if end > oldest:
            starts = unbroken(torch.randint(oldest, end, (_SPARE_DRAWS * size,), device=device))
        if len(starts) < size:  # so few fit that it is quicker to list them
            if not len(starts := unbroken(torch.arange(oldest, max(oldest, end), device=device))):
                raise UsageError(
                    f"the extractor asks for sequences of {length} steps, and no episode so far has "
                    "that many. Shorten them, or raise train.random_steps"
                )
            starts = starts[torch.randint(len(starts), (size,), device=device)]
        return starts[:size, None] + offsets

    def gather(self, numbers: Tensor, gamma: float = 1.0, n_step: int = 1) -> Batch:
        """Returns stop early at an episode's end and at the newest transition."""
        rows, last = self.take(numbers), numbers
        obs, action, next_obs, _ = rows.split_with_sizes(self.widths, -1)
        reward, discount = rows[..., _REWARD], gamma * (1 - rows[..., _TERMINATED])
        going_on: Tensor | bool = True
        for ahead in range(1, n_step):
            later = numbers + ahead * self.num_envs
            rows = self.take(later.clamp(max=self.count - 1))
            going_on = (later < self.count) & (rows[..., _FIRST] == 0) & going_on
            reward = torch.where(going_on, reward + discount * rows[..., _REWARD], reward)
            discount = torch.where(going_on, discount * gamma * (1 - rows[..., _TERMINATED]), discount)
            last = torch.where(going_on, later, last)
        if n_step > 1:
            next_obs = self.take(last).split_with_sizes(self.widths, -1)[2]
        if self._frames:
            obs = self._with_frames(self._frames.stacks(numbers, after=False), obs)
            next_obs = self._with_frames(self._frames.stacks(last, after=True), next_obs)
        batch = Batch(obs, action, reward, next_obs, discount)
        if self._frames or self.table.device.type != self.device.type:
            batch = Batch(*(part.to(self.device).float() for part in batch))
        if self._normalize:
            return batch._replace(obs=self._normalize(batch.obs), next_obs=self._normalize(batch.next_obs))
        return batch

    def _with_frames(self, frames: Tensor, rest: Tensor) -> Tensor:
        """The frames reach the device as bytes."""
        frames = frames.to(self.device)
        return torch.cat([frames, rest.to(self.device)], -1) if rest.shape[-1] else frames

    def _rings(self) -> dict[str, Ring]:
        return {"rows": self, **(self._frames.rings if self._frames else {})}

    def state_dict(self) -> dict[str, Rows]:
        return {name: ring.export() for name, ring in self._rings().items()}

    def load_state_dict(self, state: Mapping[str, Rows]) -> None:
        for name, ring in self._rings().items():
            ring.restore(state[name])
