"""A replay buffer's images: each frame once, as bytes, in the host's memory."""

import torch
from torch import Tensor

from ofenet_exp.buffers.ring import Ring
from ofenet_exp.interfaces import Spaces, Transition


class Frames:
    """Keeps the frame that each transition led to, and each episode's opening one."""

    def __init__(self, spaces: Spaces, capacity: int, num_envs: int) -> None:
        self._depth, self._size, self._num_envs = spaces.frames, spaces.pixels // spaces.frames, num_envs
        self._newest = slice(spaces.pixels - self._size, spaces.pixels)
        capacity += spaces.frames * num_envs  # the oldest transition's stack reaches further back
        # Memory is only taken as it is written, so the few openings cost little.
        self._reached, self._openings = (
            Ring(torch.empty(capacity, self._size, dtype=torch.uint8)) for _ in range(2)
        )
        self._places = Ring(torch.empty(capacity, 2, dtype=torch.int64))  # the episode, and the step in it
        self.rings = {"frames": self._reached, "openings": self._openings, "places": self._places}

    @staticmethod
    def bytes_each(spaces: Spaces) -> int:
        return spaces.pixels // spaces.frames + 16

    def add(self, transition: Transition) -> None:
        for obs, first in zip(transition.obs, transition.first, strict=True):
            if first:
                place = [self._openings.count, 0]
                self._openings.append(torch.from_numpy(obs[None, self._newest]))
            else:
                episode, step = self._places.take(torch.tensor(self._places.count - self._num_envs)).tolist()
                place = [episode, step + 1]
            self._places.append(torch.tensor([place]))
        self._reached.append(torch.from_numpy(transition.next_obs[:, self._newest]))

    def stacks(self, numbers: Tensor, after: bool) -> Tensor:
        """The observations before or after these transitions. The opening frame pads an early stack."""
        episode, step = self._places.take(numbers)[..., None, :].unbind(-1)
        back = torch.arange(self._depth, 0, -1) - int(after)
        frames = self._reached.take((numbers[..., None] - back * self._num_envs).clamp(min=0))
        early = back > step
        frames[early] = self._openings.take(episode.expand_as(early)[early])
        return frames.flatten(-2)
