"""The base of the agents that learn from a replay buffer."""

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.agents.realign import Readers, readers_realigned
from ofenet_exp.buffers.mixed import MixedBuffer
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.interfaces import Agent, Batch, Extractor, Metrics, Settings, Setup, Spaces, Transition
from ofenet_exp.nets.normalizer import NormalizingPolicy, plain_entries


def normalized_span(setup: Setup, normalize_features: bool) -> tuple[int, ...]:
    start, stop = plain_entries(setup.spaces)
    return (start, stop) if normalize_features and stop > start else ()


class OffPolicy(Agent):
    """A subclass builds `policy`, and then calls `make_buffer`."""

    policy: NormalizingPolicy
    buffer: MixedBuffer
    device: torch.device
    batch_size: int
    reward_clip: float | None = None
    normalizes = realign = False

    @classmethod
    def resolve_pairing(cls, settings: Settings, extractor: type[Extractor], its_settings: Settings) -> dict:
        """Targets that follow at every step keep up with features that do too, but not with a jump."""
        return {} if extractor.holds_still else {"realign": False}

    @staticmethod
    def storage_bytes(settings: Settings, spaces: Spaces, steps: int) -> int:
        return ReplayBuffer.bytes_for(spaces, min(settings["buffer_size"], steps))

    def make_buffer(self, setup: Setup, size: int) -> None:
        """It holds raw observations, and its batches are normalised by the statistics of the moment."""
        self.normalizes = self.policy.normalizer is not None
        self.buffer = MixedBuffer(setup, size, self.policy.inputs if self.normalizes else None)

    def observe(self, transition: Transition) -> None:
        self.buffer.add(transition)
        if self.normalizes:
            self.track(torch.as_tensor(transition.obs, device=self.device))
        if (hindsight := self.buffer.hindsight) and self.measures_returns:  # the true rewards may all be zero
            is_first = self.buffer.count == len(transition.reward)
            for env in np.flatnonzero(transition.terminated | transition.truncated | is_first):
                rewards = hindsight.newest_episode(int(env))
                self.allow_for_rewards(rewards, *[np.arange(len(rewards)) == len(rewards) - 1] * 2)

    def track(self, obs: Tensor) -> None:
        """Achieved goals count among the desired ones, since hindsight puts them there."""
        hindsight = self.buffer.hindsight
        self.policy.track(torch.cat([obs, hindsight.as_if_desired(obs)]) if hindsight else obs)

    @property
    def measures_returns(self) -> bool:
        """Whether it has a scale that `allow_for_rewards` widens."""
        return False

    def allow_for_rewards(self, reward: np.ndarray, terminated: np.ndarray, last: np.ndarray) -> None:
        """Those of episodes that it will learn from, and has not played. `last` marks where each ends."""

    def update_extractor(self) -> Metrics:
        return self.fit_extractor(self.extractor_batch())

    def fit_extractor(self, batch: Batch) -> Metrics:
        if not (self.realign and self.extractor.is_about_to_move()):
            return self.extractor.update(batch)
        with readers_realigned(self.extractor, self.buffer.sample_for_extractor, self.readers()):
            return self.extractor.update(batch)

    def readers(self) -> Readers:
        return (), ()

    def extractor_batch(self) -> Batch:
        return self.buffer.sample_for_extractor(self.extractor.batch_size, self.extractor.sequence_length)
