"""TD7's two losses on the CPU. `agents/td7.py` says what they are."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.agents.td7 import TD7
from ofenet_exp.backends.blueprint import WithScratch
from ofenet_exp.backends.cpu.average_norm import AverageNorm
from ofenet_exp.backends.cpu.features import Features, features_for
from ofenet_exp.backends.cpu.flat_network import FlatNetworks, Network
from ofenet_exp.backends.cpu.mlp import Workspaces
from ofenet_exp.backends.cpu.products import ADD
from ofenet_exp.backends.cpu.sale import Embeddings, TunedSALE
from ofenet_exp.backends.cpu.scratch import activations, fast_floats
from ofenet_exp.interfaces import Batch


class _Beside:
    """`BesideEmbedding` of nets/embedded.py."""

    def __init__(
        self, networks: Sequence[Network], spaces: Workspaces, holder: object = None, elu: bool = False
    ) -> None:
        first, rest = networks
        self._first, self._rest = first.mlp(spaces), rest.mlp(spaces, 1, holder, elu)
        self._raw_rows, self._own_rows = 1 + first.layout.widths[0], slice(1, 1 + first.layout.widths[1])
        joined = activations(1, rest.layout.widths[0], spaces.batch)
        self._joined, self._norm = joined.a, AverageNorm(joined[:, self._own_rows])

    def forward(self, x: np.ndarray) -> np.ndarray:
        self._norm.forward(self._first.forward(x[:, : self._raw_rows]))
        self._joined[:, self._own_rows.stop :] = x[:, self._raw_rows :]
        return self._rest.forward(self._joined)

    def _back_through_norm(self, gradient: np.ndarray) -> np.ndarray:
        self._rest.to_inputs(gradient, self._own_rows, self._norm.gradient)
        return self._norm.backward()

    def backward(self, gradient: np.ndarray) -> None:
        self._first.backward(self._back_through_norm(self._rest.backward(gradient)))

    def add_input_gradient(
        self, gradient: np.ndarray, first_row: int, embedded: int, total: np.ndarray
    ) -> None:
        """`total` has the rows from `first_row` on. Of the embedding's, it fills the last `embedded`."""
        gradient, raw = self._rest.back_to_first(gradient), total[: self._raw_rows - first_row]
        if embedded:
            self._rest.to_inputs(gradient, slice(-embedded, None), total[None, -embedded:], ADD)
        self._first.to_inputs(self._back_through_norm(gradient), slice(first_row, None), raw[None], ADD)


class TunedTD7(WithScratch, TD7):
    def allocate(self) -> None:
        extractor, actor, spaces = self.extractor, self.policy.actor, Workspaces(self.batch_size)
        flat = FlatNetworks([actor.first, actor.rest], self.actor_optimizer, self.target_actor)
        self._actor, self._target_actor = _Beside(flat.live, spaces, "actor"), _Beside(flat.targets, spaces)
        self._step_actor = flat.step
        nets = [net for critic in self.critics for net in critic.children()]
        flat = FlatNetworks(nets, self.critic_optimizer, self.targets)
        self._critics, self._targets = (
            [_Beside(pair, spaces, elu=True) for pair in (networks[:2], networks[2:])]
            for networks in (flat.live, flat.targets)
        )
        self._step_critics = flat.step
        self._features = features_for(extractor, self.action_size, 1, self.batch_size)
        self._next: Features | Embeddings = self._features
        if isinstance(extractor, TunedSALE):
            self._next = Embeddings(extractor.flat.adopt_copy(self.target_encoder), 1, self.batch_size)

    @fast_floats
    def fit_critics(self, batch: Batch) -> tuple[float, Tensor]:
        features, following = self._features, self._next
        next_action = np.tanh(self._target_actor.forward(following.encode(batch.next_obs.numpy()[None])))
        following.encode_action((next_action + self.smoothing(batch).numpy().T).clip(-1, 1))
        next_value = np.minimum(*(target.forward(following.z_sa) for target in self._targets))
        target = self.target_for(batch, torch.from_numpy(next_value[0, 0])).numpy()

        features.encode(batch.obs.numpy()[None])
        features.encode_action(batch.action.numpy().T)
        errors = []
        for critic in self._critics:
            errors.append(critic.forward(features.z_sa) - target)
            critic.backward(errors[-1].clip(-1, 1) / self.batch_size)
        self._step_critics()
        sizes = np.abs(errors)
        squared = np.minimum(sizes, 1)  # Huber's loss is a square up to there, and a line beyond
        return float((squared * (sizes - squared / 2)).mean()), torch.from_numpy(sizes.max(0)[0, 0])

    @fast_floats
    def fit_actor(self, obs: Tensor) -> float:
        """The features of `obs` are still there from `fit_critics`."""
        features, (of_state, of_both) = self._features, self.extractor.embedding_sizes
        chosen = np.tanh(self._actor.forward(features.z))
        features.encode_action(chosen)
        first_row, loss = features.action_rows.start, 0.0
        shares = np.full((1, 1, self.batch_size), -1 / (len(self._critics) * self.batch_size), np.float32)
        gradient = np.zeros_like(features.z_sa[0, first_row:])
        for critic in self._critics:
            loss += float(np.vdot(critic.forward(features.z_sa), shares))
            critic.add_input_gradient(shares, first_row, of_both - of_state, gradient)
        of_action = features.action_gradient(gradient)
        least = np.float32(self.least_slope) * (of_action * chosen > 0)
        self._actor.backward(of_action * np.maximum(1 - chosen * chosen, least))
        self._step_actor()
        return loss
