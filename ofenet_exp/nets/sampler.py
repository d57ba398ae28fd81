"""Soft Q-learning's policy: a network that turns noise into actions, and the critic that judges them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ofenet_exp.interfaces import Extractor
from ofenet_exp.nets.ensemble import CriticEnsemble
from ofenet_exp.nets.mlp import mlp
from ofenet_exp.nets.normalizer import NormalizingPolicy


class SamplerPolicy(NormalizingPolicy):
    """Plays the best of its samples by Q. Their noise is fixed, so the choice is deterministic."""

    fixed_noise: Tensor

    def __init__(
        self,
        extractor: Extractor,
        hidden: Sequence[int],
        action_size: int,
        samples: int,
        normalized: Sequence[int] = (),
    ) -> None:
        super().__init__(extractor, normalized, hidden=list(hidden), action_size=action_size, samples=samples)
        self.sampler = mlp(extractor.state_size + action_size, hidden, action_size)
        self.critic = CriticEnsemble(1, extractor.state_action_size, hidden)
        self.register_buffer("fixed_noise", torch.randn(samples, action_size))

    def unsquashed(self, z: Tensor, noise: Tensor) -> Tensor:
        """Actions before the tanh, [batch, samples, actions] like the noise."""
        return self.sampler(torch.cat([z[:, None].expand(-1, noise.shape[1], -1), noise], dim=-1))

    def values(self, critic: CriticEnsemble, z: Tensor, actions: Tensor) -> Tensor:
        """[batch, samples], for several actions in each state."""
        z_sa = self.extractor.encode_action(z.repeat_interleave(actions.shape[1], 0), actions.flatten(0, 1))
        return critic(z_sa).view(actions.shape[:2])

    def forward(self, obs: Tensor) -> Tensor:
        z = self.encode(obs)
        actions = self.unsquashed(z, self.fixed_noise.expand(z.shape[0], -1, -1)).tanh()
        return actions[torch.arange(z.shape[0]), self.values(self.critic, z, actions).argmax(1)]

    def sample(self, obs: Tensor) -> Tensor:
        noise = torch.randn(obs.shape[0], 1, self.fixed_noise.shape[1], device=obs.device)
        return self.unsquashed(self.encode(obs), noise)[:, 0].tanh()
