"""Agents and extractors as users write them."""

import torch
from torch import nn

from ofenet_exp.agents.redq import REDQ
from ofenet_exp.interfaces import Extractor, Inherited, Tally


class TimidREDQ(REDQ):
    def act(self, obs):
        return 0.5 * super().act(obs)


class Fourier(Extractor):
    def __init__(self, setup, *, features: int = 8, scale: float = 1.0):
        super().__init__()
        self.register_buffer("basis", scale * torch.randn(setup.spaces.obs_size, features))
        self.state_size = setup.spaces.obs_size + features
        self.state_action_size = self.state_size + setup.spaces.action_size

    def encode(self, obs):
        return torch.cat([obs, (obs @ self.basis).sin()], dim=-1)

    def encode_action(self, z, action):
        return torch.cat([z, action], dim=-1)


class RenamedFourier(Extractor):
    stored_name = "toy_parts.Fourier"
    stored_as = {"projection": "basis"}  # noqa: RUF012
    encode_action = Fourier.encode_action

    def __init__(self, setup, *, features: int = 8, scale: float = 1.0):
        super().__init__()
        self.register_buffer("projection", scale * torch.randn(setup.spaces.obs_size, features))
        self.state_size = setup.spaces.obs_size + features
        self.state_action_size = self.state_size + setup.spaces.action_size

    def encode(self, obs):
        return torch.cat([obs, (obs @ self.projection).sin()], dim=-1)


class ChildOfRenamed(RenamedFourier):
    pass


class Counting(REDQ):
    """Its actions depend on a part that is no torch module."""

    counter = "calls"

    def __init__(self, setup, extractor, **settings: Inherited):
        super().__init__(setup, extractor, **settings)
        setattr(self, self.counter, Tally())

    def act(self, obs):
        getattr(self, self.counter).count += 1
        return super().act(obs) / getattr(self, self.counter).count


class RenamedCounting(Counting):
    stored_name, counter = "toy_parts.Counting", "acted"
    stored_as = {"acted": "calls"}  # noqa: RUF012


class Noisy(Extractor):
    """With dropout, batch norm, and a frozen part. It never sets a mode while it learns."""

    def __init__(self, setup, *, dropout: float = 0.0):
        super().__init__()
        size = self.state_size = setup.spaces.obs_size
        self.state_action_size = size + setup.spaces.action_size
        self.body = nn.Sequential(nn.Linear(size, size), nn.BatchNorm1d(size), nn.Dropout(dropout))
        self.frozen = nn.BatchNorm1d(size, affine=False).eval()
        self.register_buffer("updates", torch.tensor(0))
        self.optimizer = setup.optimizer(self.body.parameters())
        self.batch_size, self.pretrain_steps, self.updates_per_step = 8, 5, 1

    def encode(self, obs):
        return self.body(obs)

    encode_action = Fourier.encode_action

    def update(self, batch):
        self.updates += 1
        loss = (self.encode(batch.obs) - self.frozen(batch.next_obs)).square().mean()
        self.optimizer.minimize(loss)
        return {"loss/aux": loss}


class Watchful(REDQ):
    """Its batch norm counts the passes in training mode."""

    def __init__(self, setup, extractor, **settings: Inherited):
        super().__init__(setup, extractor, **settings)
        self.norm = nn.BatchNorm1d(1)

    def act(self, obs):
        self.norm(torch.rand(2, 1))
        return super().act(obs)

    def update(self):
        self.norm(torch.rand(2, 1))
        return super().update()


class Indexing(REDQ):
    def act(self, obs):
        return super().act(obs).argmax(1)


class Squeezed(torch.nn.Linear):
    def __init__(self, inputs, hidden, outputs):
        super().__init__(inputs, 1)

    def forward(self, x):
        return super().forward(x)[:, 0]


class Shallow(torch.nn.Linear):
    def __init__(self, inputs, hidden, outputs):
        super().__init__(inputs, outputs)
