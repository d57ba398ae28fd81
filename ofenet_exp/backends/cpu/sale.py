"""SALE on the tuned path: its own update, and its embeddings as an agent's features."""

import functools
from collections.abc import Sequence

import numpy as np

from ofenet_exp.backends.blueprint import WithScratch
from ofenet_exp.backends.cpu.average_norm import AverageNorm
from ofenet_exp.backends.cpu.flat_network import FlatNetworks, Network
from ofenet_exp.backends.cpu.mlp import Workspaces
from ofenet_exp.backends.cpu.scratch import activations, fast_floats
from ofenet_exp.extractors.sale import SALE
from ofenet_exp.interfaces import Batch


class Embeddings:
    """As `Features`, but `z` is no part of `z_sa`: they are [1, s, z] and [1, s, a, z, z_sa]."""

    def __init__(self, encoder: Sequence[Network], stack: int, batch: int) -> None:
        spaces, (f, g) = Workspaces(batch), encoder
        self._f, self._g = f.mlp(spaces, stack, "f", elu=True), g.mlp(spaces, stack, "g", elu=True)
        obs_size, width = f.layout.widths[0], f.layout.widths[-1]
        action_size, self._width = g.layout.widths[0] - width, width
        z = activations(stack, obs_size + width, batch)
        self.z, self._obs, self._of_state = z.a, z.a[:, : 1 + obs_size], z.a[:, -width:]
        self._norm = AverageNorm(z[:, -width:])
        self._to_g = activations(stack, width + action_size, batch).a
        self.z_sa = activations(stack, obs_size + action_size + 2 * width, batch).a
        self.action_rows = slice(1 + obs_size, 1 + obs_size + action_size)

    def encode(self, obs: np.ndarray) -> np.ndarray:
        self._obs[:, 1:] = obs.mT
        self._norm.forward(self._f.forward(self._obs))
        return self.z

    def _of_action(self, action: np.ndarray) -> np.ndarray:
        self._to_g[:, 1 : 1 + self._width], self._to_g[:, 1 + self._width :] = self._of_state, action
        return self._g.forward(self._to_g)

    def encode_action(self, action: np.ndarray) -> None:
        z_sa, rows, width = self.z_sa, self.action_rows, self._width
        z_sa[:, : rows.start], z_sa[:, rows] = self._obs, action
        z_sa[:, rows.stop : -width], z_sa[:, -width:] = self._of_state, self._of_action(action)

    def action_gradient(self, gradient: np.ndarray) -> np.ndarray:
        total = gradient[: -2 * self._width].copy()
        self._g.add_input_gradient(gradient[None, -self._width :], 1 + self._width, total)
        return total[None]

    def fit(self, batch: Batch) -> float:
        """The loss of predicting the next embedding. It fills the weights' gradients."""
        self.encode(batch.next_obs.numpy()[None])
        wanted = self._of_state.copy()
        self.encode(batch.obs.numpy()[None])
        error = np.subtract(self._of_action(batch.action.numpy().T), wanted, out=wanted)
        loss = float(np.vdot(error, error)) / error.size
        error *= 2 / error.size
        self._g.to_inputs(self._g.backward(error), slice(1, 1 + self._width), self._norm.gradient)
        self._f.backward(self._norm.backward())
        return loss


class TunedSALE(WithScratch, SALE):
    def allocate(self) -> None:
        self.flat = FlatNetworks([self.live.f, self.live.g], self.optimizer, self.fixed_encoder)
        self._for_batch = functools.cache(functools.partial(Embeddings, self.flat.live, 1))

    @fast_floats
    def fit(self, batch: Batch) -> float:
        loss = self._for_batch(len(batch.obs)).fit(batch)
        self.flat.step()
        return loss
