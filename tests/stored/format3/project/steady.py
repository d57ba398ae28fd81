
import torch

from ofenet_exp.interfaces import Agent, Policy


class Dial(Policy):
    def __init__(self, extractor):
        super().__init__(extractor)
        self.shift = 0.0
        self.level = torch.nn.Parameter(torch.zeros(1))

    def forward(self, obs):
        return (self.level + self.shift).expand(len(obs), 1).clamp(-1, 1)


class Steady(Agent):
    def __init__(self, setup, extractor, *, level: float = 0.0, drift: float = 0.0, unused: int = 1, breaks_above: float = 9):
        super().__init__()
        self.policy, self.drift, self.breaks, self.age = Dial(extractor), drift, level > breaks_above, 0
        self.policy.level.data.fill_(level)

    def act_on_device(self, obs):
        return self.policy(obs)

    def observe(self, transition):
        pass

    def update_extractor(self):
        return {}

    def update(self):
        self.age += 1
        self.policy.shift = self.age / 100
        return {"loss/critic": float("nan") if self.breaks and self.age > 30 else 0.0}
