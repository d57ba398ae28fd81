"""OFENet's own update on the tuned path, and each built-in extractor's features for an agent."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.backends.blueprint import WithScratch
from ofenet_exp.backends.cpu import dense
from ofenet_exp.backends.cpu.flat_optimizers import rearranged
from ofenet_exp.backends.cpu.products import product
from ofenet_exp.backends.cpu.sale import Embeddings, TunedSALE
from ofenet_exp.backends.cpu.scratch import activations, fast_floats, zeros
from ofenet_exp.extractors.ofenet import OFENet
from ofenet_exp.interfaces import Batch, Extractor, Metrics


class Features:
    """Rows: ones, observation, state features, action, action features. Without branches, the dummy's."""

    def __init__(
        self, extractor: Extractor, action_size: int, stack: int, batch: int, folded: bool = True
    ) -> None:
        self.array = activations(stack, extractor.state_action_size, batch)
        self.gradient = zeros(*self.array.a.shape)
        self.action_rows = slice(1 + extractor.state_size, 1 + extractor.state_size + action_size)
        self.z_sa, self.z = self.array.a, self.array.a[:, : self.action_rows.start]
        self.action = self.array.a[:, self.action_rows]
        self._ofenet = extractor if folded and isinstance(extractor, TunedOFENet) else None
        self.passes = self._ofenet.folded_passes(self) if self._ofenet else []

    def encode(self, obs: np.ndarray) -> np.ndarray:
        """`obs` is [stack, batch, entries], as the buffer gives it. Returns `z` itself, not a copy."""
        self.z[:, 1 : 1 + obs.shape[-1]] = obs.mT
        if self._ofenet:
            self._ofenet.refresh()
        if self.passes:
            self.passes[0].forward()
        return self.z

    def encode_action(self, action: np.ndarray) -> None:
        """`action` is [stack, entries, batch]."""
        self.action[:] = action
        if self.passes:
            self.passes[1].forward()

    def action_gradient(self, gradient: np.ndarray) -> np.ndarray:
        """From the gradient of the rows from the action on, the action's whole gradient."""
        self.gradient.a[:, self.action_rows.start :] = gradient
        if self.passes:
            self.passes[1].backward(self.action_rows)
        return self.gradient.a[:, self.action_rows]


def features_for(extractor: Extractor, action_size: int, stack: int, batch: int) -> Features | Embeddings:
    if isinstance(extractor, TunedSALE):
        return Embeddings(extractor.flat.targets, stack, batch)
    return Features(extractor, action_size, stack, batch)


class TunedOFENet(WithScratch, OFENet):
    def allocate(self) -> None:
        self._branches = [dense.Branch(self.state_branch), dense.Branch(self.action_branch)]
        self._action_size = self._branches[1].start - 1 - self.state_size
        self._head_shape = (self.target_dim, 1 + self.state_action_size)
        self._sizes = [*(branch.size for branch in self._branches), self._head_shape[0] * self._head_shape[1]]
        flat = rearranged(self.optimizer, [sum(self._sizes)], self.parameter_views)
        self.gradient = torch.zeros(sum(self._sizes))
        self._begin_step, self._step = flat.begin_step, flat.stepper(self.gradient)
        self._weights, head = self._carve(flat.weights)
        gradient_parts, head_gradient = self._carve(self.gradient)
        self._head, self._head_gradient = head.numpy(), head_gradient.numpy()
        self._error = zeros(self.target_dim, self.batch_size).a

        self._training = Features(self, self._action_size, 1, self.batch_size, folded=False)
        self._training.passes = [
            dense.Pass(
                branch, parts.matrix, self._training.array, self._training.gradient, (parts, gradients)
            )
            for branch, parts, gradients in zip(self._branches, self._weights, gradient_parts, strict=True)
        ]
        self._norm = self._branches[0].norm is not None
        self._folded = [parts.matrix.clone() if self._norm else parts.matrix for parts in self._weights]
        self._stale = True
        self._for_batch = functools.cache(functools.partial(Features, self, self._action_size, 1))

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        self._stale = True

    def _carve(self, flat: Tensor) -> tuple[list[dense.Parts], Tensor]:
        *pieces, head = flat.split_with_sizes(self._sizes)
        parts = [branch.carve(piece) for branch, piece in zip(self._branches, pieces, strict=True)]
        return parts, head.view(self._head_shape)

    def parameter_views(self, flat: Tensor) -> list[Tensor]:
        (state, action), head = self._carve(flat)
        views = self._branches[0].parameter_views(state) + self._branches[1].parameter_views(action)
        return [*views, head[:, 1:], head[:, 0]]

    def folded_passes(self, features: Features) -> list[dense.Pass]:
        """Both branches with the running statistics, as of the last `refresh`."""
        return [
            dense.Pass(branch, matrix, features.array, features.gradient)
            for branch, matrix in zip(self._branches, self._folded, strict=True)
        ]

    def refresh(self) -> None:
        if self._stale and self._norm:
            for branch, parts, folded in zip(self._branches, self._weights, self._folded, strict=True):
                branch.fold(parts, folded)
            self._stale = False

    @fast_floats
    def update(self, batch: Batch) -> Metrics:
        features, (state, action) = self._training, self._training.passes
        features.encode(batch.obs.numpy()[None])
        features.encode_action(batch.action.numpy().T)
        error = product(self._head, features.z_sa[0], self._error)
        error -= batch.next_obs.numpy()[:, : len(error)].T
        loss = float(np.vdot(error, error)) / error.size

        error *= 2 / error.size
        learned = self._branches[0].start
        product(error, features.z_sa[0].T, self._head_gradient)
        product(self._head[:, learned:].T, error, features.gradient.a[0, learned:])
        action.backward(slice(learned, features.action_rows.start))
        state.backward(None)
        self._begin_step()
        self._step()
        self._stale = True
        return {"loss/aux": loss}

    def encode(self, obs: Tensor) -> Tensor:
        if torch.is_grad_enabled() or self.training:
            return super().encode(obs)
        with np.errstate(all="ignore"):
            z = self._for_batch(len(obs)).encode(obs.numpy()[None])
        return torch.from_numpy(z[0, 1:].T.copy())
