"""An off-policy agent's replay buffer, whose batches may hold prior data and goals of hindsight."""

from collections.abc import Callable

import torch
from torch import Tensor

from ofenet_exp.buffers.hindsight import Hindsight
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.interfaces import Batch, Setup


def _joined(first: Batch, second: Batch, axis: int) -> Batch:
    return Batch(*(torch.cat(pair, axis) for pair in zip(first, second, strict=True)))


class MixedBuffer(ReplayBuffer):
    """Until it is given `prior` or `hindsight`, it is a plain one. A checkpoint holds only its own rows."""

    prior: "MixedBuffer | None" = None
    prior_share = 0.0
    has_only_prior = False  # the loop says so, since a graph cannot ask for the count
    hindsight: Hindsight | None = None
    batch_size = 1  # of one update: each such stretch of a larger sample has the share by itself

    def __init__(self, setup: Setup, size: int, normalize: Callable[[Tensor], Tensor] | None = None) -> None:
        super().__init__(setup, size, normalize)
        self.setup = setup

    def own_rows(self, size: int) -> int:
        """Any share between 0 and 1 leaves each kind a row."""
        if self.prior is None:
            return size
        if self.prior_share == 1 or self.has_only_prior:
            return 0
        return min(size - 1, max(1, size - round(self.prior_share * size)))

    def sample(self, *shape: int, gamma: float = 1.0, n_step: int = 1, recency: int | None = None) -> Batch:
        """Prior data is drawn uniformly, whatever the `recency`."""
        if self.prior is None:
            return self.batch_for(self.draw(shape, recency), shape[-1], gamma, n_step)
        *leading, rows = shape
        size = rows if rows % self.batch_size else self.batch_size
        numbers = self.draw((*leading, rows // size, self.own_rows(size)), recency)
        batch = self.batch_for(numbers, size, gamma, n_step)
        return Batch(*(part.flatten(len(leading), len(leading) + 1) for part in batch))

    def batch_for(self, numbers: Tensor, size: int, gamma: float, n_step: int = 1) -> Batch:
        """The rows of these numbers, and after them prior ones, up to `size` along the last axis."""
        batch = self._relabelled(numbers, gamma, n_step)
        if self.prior is not None:
            others = self.prior.draw((*numbers.shape[:-1], size - numbers.shape[-1]))
            batch = _joined(batch, self.prior._relabelled(others, gamma, n_step), numbers.dim() - 1)
        return self._normalized(batch)

    def _relabelled(self, numbers: Tensor, gamma: float, n_step: int) -> Batch:
        batch = self.gather_raw(numbers, gamma, n_step)
        if self.hindsight:
            self.hindsight.relabel(batch, numbers, gamma, n_step)
        return batch

    def sample_for_extractor(self, size: int, sequence_length: int = 0) -> Batch:
        """True transitions, with the same share of prior data."""
        if self.prior is None:
            return super().sample_for_extractor(size, sequence_length)
        own = self.own_rows(size)
        prior = self._normalized(self.prior.sample_for_extractor(size - own, sequence_length))
        return _joined(super().sample_for_extractor(own, sequence_length), prior, 0) if own else prior
