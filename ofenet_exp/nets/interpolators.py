"""IMeL's regressors, which give a mean action from a context of (state, mean action) pairs.

What depends on the context alone is in `encode`, so a prediction neither repeats it nor sees other queries.
"""

import contextlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence
from torch.nn.attention import SDPBackend, sdpa_kernel

from ofenet_exp.nets.mlp import linear, mlp, quiet_mlp

InterpolatorName = Literal["kernel", "neural_process", "attentive", "mlp"]
Context = tuple[Tensor, ...]
LATENT_SIZE = 4
_KERNEL_SIZE, _SUMMARY_SIZE, _HEADS = 4, 32, 4
_LEAST_SPREAD, _LEAST_RANGE = 0.1, 1e-6


class Pairs(NamedTuple):
    states: Tensor
    means: Tensor

    def at(self, rows: Tensor | slice) -> "Pairs":
        return Pairs(self.states[rows], self.means[rows])


class Interpolator(nn.Module):
    def encode(self, context: Pairs) -> Context:
        return ()

    def forward(self, states: Tensor, context: Context, noise: Tensor | float) -> Tensor:
        """`noise` is standard normal, and picks each row's latent where there is one."""
        raise NotImplementedError

    def loss(self, targets: Pairs, context: Pairs) -> Tensor:
        return F.mse_loss(self(targets.states, self.encode(context), 0.0), targets.means)


class Plain(Interpolator):
    """The baseline: it is fitted to the memory, and then never looks at it."""

    def __init__(self, inputs: int, hidden: Sequence[int], action_size: int) -> None:
        super().__init__()
        self.net = quiet_mlp(inputs, hidden, action_size)

    def forward(self, states: Tensor, context: Context, noise: Tensor | float) -> Tensor:
        return self.net(states)


class Kernel(Interpolator):
    """μ = Σ_j softmax_j(−‖Lᵀ(z − z_j)‖²) μ_j, where z is an embedding that the context scales to [0, 1]."""

    def __init__(self, inputs: int, hidden: Sequence[int], action_size: int) -> None:
        super().__init__()
        self.embed = mlp(inputs, hidden, _KERNEL_SIZE)
        self.metric = nn.Parameter(torch.eye(_KERNEL_SIZE))

    def encode(self, context: Pairs) -> Context:
        z = self.embed(context.states)
        low, high = z.amin(0), z.amax(0)
        centre = (low + high) / 2  # it cancels in z − z_j, but keeps the squares below small
        projection = self.metric / (high - low).clamp(min=_LEAST_RANGE)[:, None]
        keys = (z - centre) @ projection
        return centre, projection, 2 * keys.T.contiguous(), -keys.square().sum(1), context.means

    def forward(self, states: Tensor, context: Context, noise: Tensor | float) -> Tensor:
        centre, projection, doubled_keys, offsets, means = context
        # −‖q − k‖² is 2 q·k − ‖k‖², less a term that the softmax ignores.
        closeness = torch.addmm(offsets, (self.embed(states) - centre) @ projection, doubled_keys)
        return closeness.softmax(1) @ means


class NeuralProcess(Interpolator):
    """Garnelo et al. 2018: a decoder reads the state, a latent z, and the context's mean encoding r."""

    def __init__(self, inputs: int, hidden: Sequence[int], action_size: int) -> None:
        super().__init__()
        self.encoder = mlp(inputs + action_size, [_SUMMARY_SIZE], _SUMMARY_SIZE)
        self.latent_encoder = mlp(inputs + action_size, [_SUMMARY_SIZE], _SUMMARY_SIZE)
        self.latent_head = linear(_SUMMARY_SIZE, 2 * LATENT_SIZE)
        self.decoder = quiet_mlp(inputs + LATENT_SIZE + _SUMMARY_SIZE, hidden, 2 * action_size)

    def latent(self, pairs: Pairs) -> Normal:
        mean, spread = self.latent_head(self.latent_encoder(torch.cat(pairs, 1)).mean(0)).chunk(2)
        return Normal(mean, _LEAST_SPREAD + (1 - _LEAST_SPREAD) * spread.sigmoid(), validate_args=False)

    def summarize(self, context: Pairs) -> Context:
        return (self.encoder(torch.cat(context, 1)).mean(0),)

    def recall(self, states: Tensor, summary: Context) -> Tensor:
        return summary[0].expand(states.shape[0], -1)

    def decode(self, states: Tensor, z: Tensor, summary: Context) -> Normal:
        inputs = torch.cat([states, z.expand(states.shape[0], -1), self.recall(states, summary)], 1)
        mean, spread = self.decoder(inputs).chunk(2, 1)
        return Normal(mean, _LEAST_SPREAD + (1 - _LEAST_SPREAD) * F.softplus(spread), validate_args=False)

    def encode(self, context: Pairs) -> Context:
        latent = self.latent(context)
        return latent.loc, latent.scale, *self.summarize(context)

    def forward(self, states: Tensor, context: Context, noise: Tensor | float) -> Tensor:
        return self.decode(states, context[0] + context[1] * noise, context[2:]).loc

    def loss(self, targets: Pairs, context: Pairs) -> Tensor:
        """The negative evidence bound, for each target."""
        posterior = self.latent(targets)
        prediction = self.decode(targets.states, posterior.rsample(), self.summarize(context))
        divergence = kl_divergence(posterior, self.latent(context)).sum()
        return (divergence - prediction.log_prob(targets.means).sum()) / len(targets.means)


class Attentive(NeuralProcess):
    """Kim et al. 2019: each state has its own r, by cross-attention over the context's states."""

    def __init__(self, inputs: int, hidden: Sequence[int], action_size: int) -> None:
        super().__init__(inputs, hidden, action_size)
        self.query, self.key = (mlp(inputs, [_SUMMARY_SIZE], _SUMMARY_SIZE) for _ in range(2))
        self.join_heads, self.norm = linear(_SUMMARY_SIZE, _SUMMARY_SIZE), nn.LayerNorm(_SUMMARY_SIZE)

    def summarize(self, context: Pairs) -> Context:
        return _by_head(self.key(context.states)), _by_head(self.encoder(torch.cat(context, 1)))

    def recall(self, states: Tensor, summary: Context) -> Tensor:
        query, (keys, values) = self.query(states), summary
        # On a GPU, the memory-efficient form's backward pass is never deterministic.
        with sdpa_kernel(SDPBackend.MATH) if query.is_cuda else contextlib.nullcontext():
            attended = F.scaled_dot_product_attention(_by_head(query), keys, values)
        return self.norm(query + self.join_heads(attended[0].transpose(0, 1).flatten(1)))


def _by_head(rows: Tensor) -> Tensor:
    return rows.view(1, rows.shape[0], _HEADS, -1).transpose(1, 2).contiguous()


INTERPOLATORS = {"kernel": Kernel, "neural_process": NeuralProcess, "attentive": Attentive, "mlp": Plain}
