"""The DQN family's plain network by hand, on the CPU. Autograd differentiates only the agent's own loss."""

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.agents.c51 import C51
from ofenet_exp.agents.dqn import DQN
from ofenet_exp.agents.qrdqn import QRDQN
from ofenet_exp.backends.blueprint import WithScratch
from ofenet_exp.backends.cpu.features import features_for
from ofenet_exp.backends.cpu.flat_network import FlatNetworks
from ofenet_exp.backends.cpu.mlp import MLP, Workspaces
from ofenet_exp.backends.cpu.scratch import fast_floats
from ofenet_exp.interfaces import Batch


class TunedDQN(WithScratch, DQN):
    def allocate(self) -> None:
        self._flat = FlatNetworks([self.policy.network], self.optimizer, self.target)
        (online,), (target,) = self._flat.live, self._flat.targets
        spaces, envs = Workspaces(self.batch_size), self.buffer.num_envs
        self._online, self._target = online.mlp(spaces), target.mlp(spaces)
        self._acting = online.mlp(Workspaces(envs))
        self._features, self._acting_features = (
            features_for(self.extractor, self.action_size, 1, batch) for batch in (self.batch_size, envs)
        )
        self._rows = np.arange(self.batch_size)
        self._support = None if self.policy.support is None else self.policy.support.numpy()

    def _outputs(self, network: MLP, z: np.ndarray) -> np.ndarray:
        """[actions, outputs, batch]"""
        return network.forward(z).reshape(self.action_size, -1, z.shape[-1])

    def _best(self, outputs: np.ndarray) -> np.ndarray:
        if self._support is None:
            return outputs.sum(1).argmax(0)
        odds = np.exp(outputs - outputs.max(1, keepdims=True))
        return (self._support @ odds / odds.sum(1)).argmax(0)

    @fast_floats
    def greedy(self, obs: np.ndarray) -> np.ndarray:
        return self._best(self._outputs(self._acting, self._acting_features.encode(self.inputs(obs)[None])))

    @fast_floats
    def learn(self, batch: Batch, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
        rows = self._rows
        next_z = self._features.encode(batch.next_obs.numpy()[None])
        next_outputs = self._outputs(self._target, next_z)
        best = self._best(self._outputs(self._online, next_z) if self.double_q else next_outputs)
        outputs = self._outputs(self._online, self._features.encode(batch.obs.numpy()[None]))
        actions = batch.action.numpy()[:, 0].astype(np.intp)
        taken = torch.from_numpy(outputs[actions, :, rows]).requires_grad_()
        following = torch.from_numpy(next_outputs[best, :, rows])
        loss, errors = self.weighted_loss(batch, taken, following, weights)
        gradient = np.zeros_like(outputs)
        gradient[actions, :, rows] = torch.autograd.grad(loss, taken)[0].numpy()
        self._online.backward(gradient.reshape(1, -1, len(rows)))
        self._flat.step(self.max_grad_norm, self.rate_share)
        return loss.detach(), errors


class TunedC51(TunedDQN, C51):
    pass


class TunedQRDQN(TunedDQN, QRDQN):
    pass
