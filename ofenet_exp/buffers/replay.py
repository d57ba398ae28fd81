"""A ring of raw one-step transitions. N-step returns are put together when they are sampled."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.buffers.frames import Frames, FramesOnDevice
from ofenet_exp.buffers.ring import Ring
from ofenet_exp.interfaces import Batch, Setup, Spaces, Transition
from ofenet_exp.interfaces.rows import Rows

_REWARD, _TERMINATED, _FIRST = -3, -2, -1
_SPARE_DRAWS = 8
_MEMORY_SHARE = 0.5  # the rest is for the networks and for other runs


def _no_sequences(length: int) -> UsageError:
    return UsageError(
        f"the extractor asks for sequences of {length} steps, and no episode so far has "
        "that many. Shorten them, or raise train.random_steps"
    )


class ReplayBuffer(Ring):
    """A float32 row for each transition: obs, action, next_obs, reward, terminated, first.

    Images are kept apart, in `Frames`.
    """

    hindsight: Any = None  # only a `MixedBuffer` has it

    def __init__(self, setup: Setup, size: int, normalize: Callable[[Tensor], Tensor] | None = None) -> None:
        """`normalize` is applied to the observations of every batch."""
        self._normalize = normalize
        self.device, self.num_envs, self._spaces = setup.device, setup.num_envs, setup.spaces
        self.widths, on_gpu = self.widths_for(setup.spaces), self.device.type == "cuda"
        # Memory on a GPU is taken at once, so there each frame needs room for an opening one too.
        row_bytes = self.bytes_for(setup.spaces, 2 if setup.spaces.image else 1)
        memory = torch.cuda.mem_get_info(self.device)[0] if on_gpu else psutil.virtual_memory().total
        room = int(_MEMORY_SHARE * memory) // row_bytes
        capacity = min(size, max(setup.max_transitions, 0 if setup.stores_only_steps else room))
        fits = not on_gpu or capacity <= room
        on_host = not fits or bool(setup.spaces.image and not setup.graphed)
        table = torch.empty(capacity, sum(self.widths), device="cpu" if on_host else self.device)
        super().__init__(table, counts_on_device=setup.graphed and fits)
        frames = partial(FramesOnDevice, device=self.device) if self.counts_on_device else Frames
        self._frames = frames(setup.spaces, capacity, setup.num_envs) if setup.spaces.image else None
        self._first_call = iter([True])  # not a flag, whose change a graph's check would refuse

    @staticmethod
    def widths_for(spaces: Spaces) -> list[int]:
        obs_size = spaces.obs_size - spaces.pixels
        return [obs_size, (len(spaces.choices) or 1) if spaces.discrete else spaces.action_size, obs_size, 3]

    @classmethod
    def bytes_for(cls, spaces: Spaces, transitions: int) -> int:
        frame = Frames.bytes_each(spaces) if spaces.image else 0
        return (4 * sum(cls.widths_for(spaces)) + frame) * transitions

    def add(self, transition: Transition) -> None:
        """In a graph, its parts are tensors."""
        t: Any = transition
        if self.counts_on_device:
            t = Transition._make(torch.as_tensor(part, device=self.device) for part in t)
        if self._frames:
            self._frames.add(t)
            t = t._replace(obs=t.obs[:, self._spaces.pixels :], next_obs=t.next_obs[:, self._spaces.pixels :])
        columns = [t.obs, t.action, t.next_obs, t.reward, t.terminated, t.first]
        if self.counts_on_device:
            return self.append(torch.column_stack(columns))
        rows = np.column_stack(columns)
        if self.table.is_cpu and len(rows) == 1:  # the usual case, and NumPy is quicker at so little
            self.table.numpy()[self.count % self.capacity] = rows
            self.count += 1
        else:
            self.append(torch.from_numpy(rows.astype(np.float32, copy=False)))

    def sample(self, *shape: int, gamma: float = 1.0, n_step: int = 1, recency: int | None = None) -> Batch:
        """Transitions, with `shape` as their leading axes. They are uniform, unless by `recency`."""
        return self.gather(self.draw(shape, recency), gamma, n_step)

    def sample_for_extractor(self, size: int, sequence_length: int = 0) -> Batch:
        """One-step transitions, or sequences of them, with a discrete action as one-hot."""
        if not sequence_length:
            batch = self.gather(self.draw((size,), None))
        elif self.counts_on_device:
            batch = self._sequences_at_fixed_shapes(size, sequence_length)
        else:
            batch = self.gather(self._sequences(size, sequence_length))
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
                raise _no_sequences(length)
            starts = starts[torch.randint(len(starts), (size,), device=device)]
        return starts[:size, None] + offsets

    def _sequences_at_fixed_shapes(self, size: int, length: int) -> Batch:
        """Only the first call may wait for the host. If a later one finds none, its observations are NaN."""
        device = self.table.device
        offsets = self.num_envs * torch.arange(length, device=device)
        starts = self.count - self.stored + torch.arange(self.capacity, device=device)
        unbroken, firsts = starts + offsets[-1] < self.count, self.table[:, _FIRST][starts % self.capacity]
        for step in range(1, length):
            unbroken &= firsts.roll(-step * self.num_envs) == 0
        ranks = unbroken.cumsum(0)
        if next(self._first_call, False) and not ranks[-1]:
            raise _no_sequences(length)
        places = torch.searchsorted(ranks, self.lots((size,)) % ranks[-1].clamp(min=1), right=True)
        batch = self.gather(starts[0] + places[:, None] + offsets)
        return batch._replace(obs=batch.obs.where(ranks[-1] > 0, torch.nan))

    def gather(self, numbers: Tensor, gamma: float = 1.0, n_step: int = 1) -> Batch:
        """Returns stop early at an episode's end and at the newest transition."""
        return self._normalized(self.gather_raw(numbers, gamma, n_step))

    def own_rows(self, size: int) -> int:
        """How many rows of a batch are this buffer's own."""
        return size

    def batch_for(self, numbers: Tensor, size: int, gamma: float, n_step: int = 1) -> Batch:
        """An agent's batch of `size`, from the numbers of the `own_rows`."""
        return self.gather(numbers, gamma, n_step)

    def outcomes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of a full buffer that has not wrapped: all the rewards, terminations and firsts."""
        reward, terminated, first = self.table[:, _REWARD:].cpu().numpy().T
        return reward, terminated > 0, first > 0

    def begin_episodes(self, numbers: Tensor) -> Tensor:
        return self.table[numbers % self.capacity, _FIRST] > 0

    def next_entries(self, numbers: Tensor, span: slice) -> Tensor:
        """A span of the next observations, which lies beyond any frames."""
        shift = sum(self.widths[:2]) - self._spaces.pixels
        return self.table[:, span.start + shift : span.stop + shift][numbers % self.capacity]

    def gather_raw(self, numbers: Tensor, gamma: float = 1.0, n_step: int = 1) -> Batch:
        if n_step == 1 and self.device.type == "cpu" and not (self._frames or self.counts_on_device):
            return self._single_steps(numbers.numpy(), gamma)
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
        return batch

    def _single_steps(self, numbers: np.ndarray, gamma: float) -> Batch:
        """The usual case, and NumPy is quicker at so little."""
        rows = self.table.numpy().take(numbers % self.capacity, 0)
        size, later = self.widths[0], sum(self.widths[:2])
        obs, action, next_obs = rows[..., :size], rows[..., size:later], rows[..., later:_REWARD]
        discount = np.asarray(gamma * (1 - rows[..., _TERMINATED]))
        return Batch(*map(torch.from_numpy, (obs, action, rows[..., _REWARD], next_obs, discount)))

    def _normalized(self, batch: Batch) -> Batch:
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
