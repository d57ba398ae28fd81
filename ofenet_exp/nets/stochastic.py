"""The on-policy agents' actors: a softmax over discrete actions, or a Gaussian with a learned width."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from ofenet_exp.interfaces import Extractor, Policy
from ofenet_exp.nets.mlp import tanh_mlp
from ofenet_exp.nets.normalizer import Normalizer

_OUTPUT_GAIN = 0.01


class SoftmaxActor(nn.Module):
    def __init__(self, inputs: int, hidden: Sequence[int], action_size: int) -> None:
        super().__init__()
        self.net = tanh_mlp(inputs, hidden, action_size, _OUTPUT_GAIN)

    def forward(self, x: Tensor) -> Distribution:
        return Categorical(logits=self.net(x), validate_args=False)

    def sample(self, x: Tensor) -> Tensor:
        logits = self.net(x)  # with Gumbel noise, the arg max follows the softmax
        return (logits - torch.empty_like(logits).exponential_().log()).argmax(-1)

    def best(self, x: Tensor) -> Tensor:
        return self.net(x).argmax(-1)


class GaussianActor(nn.Module):
    """Its samples are not bounded: the agent clips what the environment gets."""

    def __init__(self, inputs: int, hidden: Sequence[int], action_size: int) -> None:
        super().__init__()
        self.net = tanh_mlp(inputs, hidden, action_size, _OUTPUT_GAIN)
        self.log_std = nn.Parameter(torch.zeros(action_size))

    def forward(self, x: Tensor) -> Distribution:
        normal = Normal(self.net(x), self.log_std.exp(), validate_args=False)
        return Independent(normal, 1, validate_args=False)

    def sample(self, x: Tensor) -> Tensor:
        mean = self.net(x)
        return mean.addcmul(self.log_std.exp(), torch.randn_like(mean))

    def best(self, x: Tensor) -> Tensor:
        return self.net(x).clamp(-1, 1)


class StochasticPolicy(Policy):
    actor: SoftmaxActor | GaussianActor

    def __init__(
        self, extractor: Extractor, hidden: Sequence[int], action_size: int, discrete: bool, normalize: bool
    ) -> None:
        super().__init__(
            extractor, hidden=list(hidden), action_size=action_size, discrete=discrete, normalize=normalize
        )
        self.normalizer = Normalizer(extractor.state_size) if normalize else None
        self.actor = (SoftmaxActor if discrete else GaussianActor)(extractor.state_size, hidden, action_size)

    def normalized(self, z: Tensor) -> Tensor:
        return self.normalizer(z) if self.normalizer else z

    def forward(self, obs: Tensor) -> Tensor:
        return self.actor.best(self.normalized(self.extractor.encode(obs)))
