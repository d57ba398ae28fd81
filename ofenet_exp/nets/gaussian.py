"""SAC's actor: a Gaussian, squashed by tanh."""

import math
from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from ofenet_exp.interfaces import Extractor
from ofenet_exp.nets.mlp import mlp
from ofenet_exp.nets.normalizer import NormalizingPolicy

LOG_STD_MIN, LOG_STD_MAX = -20.0, 2.0


class SquashedGaussian(nn.Module):
    def __init__(self, inputs: int, hidden: Sequence[int], action_size: int) -> None:
        super().__init__()
        self.net = mlp(inputs, hidden, 2 * action_size)

    def forward(self, z: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The action that this standard normal noise gives, and its log-probability."""
        mean, log_std = self.net(z).chunk(2, dim=-1)
        log_std = log_std.clamp(LOG_STD_MIN, LOG_STD_MAX)
        unsquashed = mean + log_std.exp() * noise
        log_normal = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
        # Half of log(1 - tanh²), in a form that stays finite when tanh saturates
        half_log_slope = math.log(2) - unsquashed - F.softplus(-2 * unsquashed)
        return unsquashed.tanh(), log_normal.sub(half_log_slope, alpha=2).sum(-1)

    def squashed_mean(self, z: Tensor) -> Tensor:
        return self.net(z).chunk(2, dim=-1)[0].tanh()


class SquashedGaussianPolicy(NormalizingPolicy):
    def __init__(
        self, extractor: Extractor, hidden: Sequence[int], action_size: int, normalized: Sequence[int] = ()
    ) -> None:
        super().__init__(extractor, normalized, hidden=list(hidden), action_size=action_size)
        self.actor = SquashedGaussian(extractor.state_size, hidden, action_size)

    def forward(self, obs: Tensor) -> Tensor:
        return self.actor.squashed_mean(self.encode(obs))

    def sample(self, obs: Tensor) -> Tensor:
        noise = obs.new_empty(len(obs), self.arguments["action_size"]).normal_()
        return self.actor(self.encode(obs), noise)[0]
