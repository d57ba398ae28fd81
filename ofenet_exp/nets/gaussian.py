"""SAC's actor: a Gaussian, squashed by tanh."""

import functools
import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofenet_exp.interfaces import Extractor
from ofenet_exp.nets.choices import Options, build_network
from ofenet_exp.nets.normalizer import NormalizingPolicy

LOG_STD_MIN, LOG_STD_MAX = -20.0, 2.0


class Squash(nn.Module):
    """From the means and then the log standard deviations, which it clips to `bounds`."""

    def __init__(self, *bounds: float) -> None:
        super().__init__()
        self.bounds = bounds

    def forward(self, output: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The action that this standard normal noise gives, and its log-probability."""
        mean, log_std = output.chunk(2, dim=-1)
        log_std = log_std.clamp(*self.bounds)
        unsquashed = mean + log_std.exp() * noise
        log_normal = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
        # Half of log(1 - tanh²), in a form that stays finite when tanh saturates
        half_log_slope = math.log(2) - unsquashed - F.softplus(-2 * unsquashed)
        return unsquashed.tanh(), log_normal.sub(half_log_slope, alpha=2).sum(-1)


class SquashedGaussian(nn.Module):
    """With `smooth`, a tanh takes the log standard deviations into their bounds."""

    def __init__(self, net: nn.Module, min_log_std: float = LOG_STD_MIN, smooth: bool = False) -> None:
        super().__init__()
        self.net, self.squash, self.smooth = net, Squash(min_log_std, LOG_STD_MAX), smooth

    def forward(self, z: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        output = self.net(z)
        if self.smooth:
            (mean, raw), (low, high) = output.chunk(2, dim=-1), self.squash.bounds
            output = torch.cat([mean, low + (high - low) / 2 * (1 + raw.tanh())], -1)
        return self.squash(output, noise)

    def squashed_mean(self, z: Tensor) -> Tensor:
        return self.net(z).chunk(2, dim=-1)[0].tanh()


class SquashedGaussianPolicy(NormalizingPolicy):
    def __init__(
        self,
        extractor: Extractor,
        hidden: Sequence[int],
        action_size: int,
        normalized: Sequence[int] = (),
        network: str | type = "mlp",
        options: Options = None,
        min_log_std: float = LOG_STD_MIN,
        log_std_bound: str = "clip",
    ) -> None:
        super().__init__(extractor, normalized, hidden=list(hidden), action_size=action_size)
        self.arguments |= {"network": network, "options": options}
        self.arguments |= {"min_log_std": min_log_std, "log_std_bound": log_std_bound}
        net = build_network(network, options, extractor.state_size, hidden, 2 * action_size)
        self.actor = SquashedGaussian(net, min_log_std, log_std_bound == "tanh")

    def forward(self, obs: Tensor) -> Tensor:
        return self.actor.squashed_mean(self.encode(obs))

    def sample(self, obs: Tensor) -> Tensor:
        noise = obs.new_empty(obs.shape[0], self.arguments["action_size"]).normal_()
        return self.actor(self.encode(obs), noise)[0]


class RenormedPolicy(SquashedGaussianPolicy):
    """The class that CrossQ's policy files of format 2 name."""

    stored_name = "ofenet_exp.nets.renorm.RenormedPolicy"
    __init__ = functools.partialmethod(SquashedGaussianPolicy.__init__, network="renormed")
