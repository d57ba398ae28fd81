"""Agents that a user wrote before there were prior data and hindsight."""

from ofenet_exp.agents.td7 import TD7
from ofenet_exp.buffers.priorities import priorities_for
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.interfaces import Inherited


class OwnBuffer(TD7):
    def __init__(self, setup, extractor, **settings: Inherited):
        super().__init__(setup, extractor, **settings)
        self.buffer = ReplayBuffer(setup, 30)
        self.priorities = priorities_for(self.buffer, 0.4)


class OwnKey(TD7):
    def __init__(self, setup, extractor, *, hindsight: str = "none", **settings: Inherited):
        super().__init__(setup, extractor, **settings)
        self.strategy = hindsight
