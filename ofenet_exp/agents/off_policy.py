"""The base of the agents that learn from a replay buffer."""

from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.interfaces import Agent, Metrics, Settings, Spaces, Transition


class OffPolicy(Agent):
    """A subclass builds `buffer`, from its setting `buffer_size`."""

    buffer: ReplayBuffer

    @staticmethod
    def storage_bytes(settings: Settings, spaces: Spaces, steps: int) -> int:
        return ReplayBuffer.bytes_for(spaces, min(settings["buffer_size"], steps))

    def observe(self, transition: Transition) -> None:
        self.buffer.add(transition)

    def update_extractor(self) -> Metrics:
        return self.extractor.update(self.buffer.sample_for_extractor(self.extractor.batch_size))
