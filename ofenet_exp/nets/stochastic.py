"""The on-policy agents' actors: a softmax over discrete actions, or a Gaussian with a learned width."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from ofenet_exp.interfaces import Extractor, Policy
from ofenet_exp.nets.mlp import tanh_mlp
from ofenet_exp.nets.normalizer import Normalizer

_OUTPUT_GAIN = 0.01
_NEVER = -1e9  # an infinite logit would make the gradient of a KL divergence NaN
_ENCODED_AT_ONCE = 256  # a whole rollout of images would take gigabytes as floats


@torch.no_grad()
def encode_in_parts(extractor: Extractor, obs: Tensor) -> Tensor:
    return torch.cat([extractor.encode(part.float()) for part in obs.split(_ENCODED_AT_ONCE)])


class SoftmaxActor(nn.Module):
    """With `choices`, one softmax for each part of the action. If `masked`, its input ends in the mask."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        action_size: int,
        choices: Sequence[int] = (),
        masked: bool = False,
    ) -> None:
        super().__init__()
        self.net = tanh_mlp(inputs, hidden, action_size, _OUTPUT_GAIN)
        self._choices, self._masked = list(choices), masked

    def logits(self, x: Tensor) -> Tensor:
        logits = self.net(x)
        if self._masked:
            logits = logits.masked_fill(x[:, -logits.shape[1] :] == 0, _NEVER)
        if not self._choices:
            return logits
        parts = logits.split(self._choices, -1)
        return torch.stack([F.pad(p, (0, max(self._choices) - p.shape[1]), value=_NEVER) for p in parts], 1)

    def forward(self, x: Tensor) -> Distribution:
        parts = Categorical(logits=self.logits(x), validate_args=False)
        return Independent(parts, 1, validate_args=False) if self._choices else parts

    def sample(self, x: Tensor) -> Tensor:
        logits = self.logits(x)  # with Gumbel noise, the arg max follows the softmax
        return (logits - torch.empty_like(logits).exponential_().log()).argmax(-1)

    def best(self, x: Tensor) -> Tensor:
        return self.logits(x).argmax(-1)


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
        self,
        extractor: Extractor,
        hidden: Sequence[int],
        action_size: int,
        discrete: bool,
        normalize: bool,
        **softmax: Any,
    ) -> None:
        sizes = {"hidden": list(hidden), "action_size": action_size}
        super().__init__(extractor, **sizes, discrete=discrete, normalize=normalize, **softmax)
        self.normalizer = Normalizer(extractor.state_size) if normalize else None
        self._mask_size = action_size if softmax.get("masked") else 0
        self.feature_size = extractor.state_size + self._mask_size
        self.actor = (SoftmaxActor if discrete else GaussianActor)(
            self.feature_size, hidden, action_size, **softmax
        )

    def normalized(self, z: Tensor) -> Tensor:
        return self.normalizer(z) if self.normalizer else z

    def features(self, z: Tensor, obs: Tensor) -> Tensor:
        """What the actor and the critic read: `z` normalised, and then any action mask."""
        z = self.normalized(z)
        return torch.cat([z, obs[:, -self._mask_size :]], -1) if self._mask_size else z

    def forward(self, obs: Tensor) -> Tensor:
        return self.actor.best(self.features(self.extractor.encode(obs), obs))

    def sample(self, obs: Tensor) -> Tensor:
        """The task's codec clips a continuous action."""
        return self.actor.sample(self.features(self.extractor.encode(obs), obs))
