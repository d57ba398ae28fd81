"""Users' parts that declare themselves safe in a graph, rightly or not."""

import numpy as np
import torch

from ofenet_exp.agents.td3 import TD3
from ofenet_exp.extractors.ofenet import OFENet
from ofenet_exp.interfaces import Inherited

steps_so_far = 0


class Undeclared(OFENet):
    pass


class Annealed(TD3):
    """Its noise falls with a count of its updates, which is rightly a buffer."""

    graph_safe = True

    def __init__(self, setup, extractor, **settings: Inherited):
        super().__init__(setup, extractor, **settings)
        self.register_buffer("age", torch.zeros(()))

    def grow(self):
        self.age += 1

    def update(self):
        self.grow()
        return super().update()

    def act_on_device(self, obs):
        return super().act_on_device(obs) / (1 + self.age / 1e9)


class FrozenCounter(Annealed):
    """So slow a schedule that no comparison of a few steps would show it."""

    graph_safe = True

    def __init__(self, setup, extractor, **settings: Inherited):
        super().__init__(setup, extractor, **settings)
        self.calls = 0

    def grow(self):
        self.calls += 1
        self.age.fill_(self.calls)


class GlobalCounter(Annealed):
    graph_safe = True

    def grow(self):
        global steps_so_far
        steps_so_far += 1
        self.age.fill_(steps_so_far)


class Rebinding(Annealed):
    graph_safe = True

    def grow(self):
        self.age = self.age + 1


class History(Annealed):
    graph_safe = True

    def __init__(self, setup, extractor, **settings: Inherited):
        super().__init__(setup, extractor, **settings)
        self.log = {"ages": []}

    def grow(self):
        self.log["ages"].append(1)
        self.age.fill_(len(self.log["ages"]))


class Schedule:
    calls = 0

    def __call__(self):
        self.calls += 1
        return self.calls


class Scheduled(Annealed):
    graph_safe = True

    def __init__(self, setup, extractor, **settings: Inherited):
        super().__init__(setup, extractor, **settings)
        self.schedule = Schedule()

    def grow(self):
        self.age.fill_(self.schedule() * 1e-9)


class CountsOnItsBuffer(Annealed):
    graph_safe = True

    def grow(self):
        self.buffer.draws = getattr(self.buffer, "draws", 0) + 1


class NumPyNoise(Annealed):
    graph_safe = True

    def grow(self):
        self.age += np.random.random() * 1e-9


class ReadsTally(Annealed):
    graph_safe = True

    def grow(self):
        self.age.fill_(self.critic_updates.count)


class Waits(Annealed):
    graph_safe = True

    def grow(self):
        self.age.fill_(len(self.buffer))


class OverridesAct(TD3):
    graph_safe = True

    def act(self, obs):
        return super().act(obs) / 2


class Greedy(TD3):
    """Meets a full GPU, in the words of torch's allocator."""

    memory_is_short = True

    def update(self):
        if Greedy.memory_is_short and self.critic_updates.count == 7:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB.")
        return super().update()
