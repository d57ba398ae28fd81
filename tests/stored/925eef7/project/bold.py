from ofenet_exp.agents.ppo import PPO
from ofenet_exp.interfaces import Inherited


class Bold(PPO):
    def __init__(self, setup, extractor, *, spread: float = 0.5, **settings: Inherited):
        super().__init__(setup, extractor, **settings)
        self.policy.actor.log_std.data.fill_(spread)
