"""The values of discrete actions: plain or dueling, with or without noisy layers."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofenet_exp.interfaces import Extractor
from ofenet_exp.nets.normalizer import NormalizingPolicy

_FIRST_SIGMA = 0.5


class NoisyLinear(nn.Linear):
    """Factorised Gaussian noise on the weights (Fortunato et al. 2018), drawn afresh for each pass."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.weight_sigma = nn.Parameter(torch.full((outputs, inputs), _FIRST_SIGMA / math.sqrt(inputs)))
        self.bias_sigma = nn.Parameter(torch.full((outputs,), _FIRST_SIGMA / math.sqrt(inputs)))

    def noisy(self, x: Tensor) -> Tensor:
        noise = torch.randn(self.in_features + self.out_features, device=x.device)
        factors = noise.abs().sqrt().copysign(noise)
        before, after = factors.split_with_sizes([self.in_features, self.out_features])
        weight = self.weight.addcmul(self.weight_sigma, after.outer(before))
        return F.linear(x, weight, self.bias.addcmul(self.bias_sigma, after))


class QNetwork(nn.Module):
    """Gives [batch, actions, outputs]. The dueling streams part before the last hidden layer."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        action_size: int,
        outputs: int,
        dueling: bool,
        noisy: bool,
        elu: bool = False,
    ) -> None:
        super().__init__()
        self.shape, widths = (action_size, outputs), [inputs, *hidden]
        self.elu = elu

        def layers(widths: Sequence[int]) -> nn.ModuleList:
            return nn.ModuleList((NoisyLinear if noisy else nn.Linear)(*pair) for pair in pairwise(widths))

        self.trunk = layers(widths[:-1])
        self.advantage = layers([*widths[-2:], action_size * outputs])
        self.value = layers([*widths[-2:], outputs] if dueling else [])

    @property
    def first_layers(self) -> list[nn.Module]:
        return list(self.trunk)[:1] or [stream[0] for stream in (self.advantage, self.value) if stream]

    def forward(self, z: Tensor, with_noise: bool = True) -> Tensor:
        def apply(layer: nn.Module, x: Tensor) -> Tensor:
            return layer.noisy(x) if with_noise and isinstance(layer, NoisyLinear) else layer.forward(x)

        def stream(layers: nn.ModuleList) -> Tensor:
            hidden, output = layers
            return apply(output, (F.elu if self.elu else F.relu)(apply(hidden, z), inplace=True))

        for layer in self.trunk:
            z = apply(layer, z).relu_()
        advantage = stream(self.advantage).unflatten(-1, self.shape)
        if not self.value:
            return advantage
        return stream(self.value)[:, None] + advantage - advantage.mean(1, keepdim=True)


class GreedyPolicy(NormalizingPolicy):
    """With `bounds`, an action's outputs are logits of evenly spaced returns; otherwise Q is their mean."""

    support: Tensor | None

    def __init__(
        self,
        extractor: Extractor,
        hidden: Sequence[int],
        action_size: int,
        dueling: bool,
        noisy: bool,
        outputs: int = 1,
        bounds: Sequence[float] = (),
        normalized: Sequence[int] = (),
        masked: bool = False,
        elu: bool = False,
    ) -> None:
        sizes = {"hidden": list(hidden), "action_size": action_size, "outputs": outputs}
        super().__init__(extractor, normalized, **sizes, dueling=dueling, noisy=noisy, bounds=list(bounds))
        self.masked = masked
        self.arguments |= {name: True for name, is_on in (("masked", masked), ("elu", elu)) if is_on}
        self.network = QNetwork(extractor.state_size, hidden, action_size, outputs, dueling, noisy, elu)
        self.register_buffer("support", torch.linspace(bounds[0], bounds[1], outputs) if bounds else None)

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.mean(-1) if self.support is None else outputs.softmax(-1) @ self.support

    def best(self, outputs: Tensor, obs: Tensor) -> Tensor:
        """The allowed action of the highest value."""
        values = self.values(outputs)
        return (
            values.masked_fill(obs[:, -values.shape[1] :] == 0, -math.inf) if self.masked else values
        ).argmax(-1)

    def forward(self, obs: Tensor, with_noise: bool = False) -> Tensor:
        return self.best(self.network(self.encode(obs), with_noise), obs)
