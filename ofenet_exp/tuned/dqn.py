"""The DQN family's plain network by hand, on the CPU. Autograd differentiates only the agent's own loss."""

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.agents.dqn import DQN
from ofenet_exp.interfaces import Batch
from ofenet_exp.tuned.features import Features, TunedOFENet
from ofenet_exp.tuned.flat_network import FlatNetwork
from ofenet_exp.tuned.mlp import MLP, Workspaces
from ofenet_exp.tuned.scratch import fast_floats


class TunedDQN:
    def __init__(self, agent: DQN, ofenet: TunedOFENet | None) -> None:
        self._agent = agent
        flat = self._flat = FlatNetwork(agent.policy.network.modules(), agent.optimizer, agent.target)
        spaces, envs = Workspaces(agent.batch_size), agent.buffer.num_envs
        self._online = MLP(flat.weights, spaces.get(flat.layout), flat.gradients)
        self._target = MLP(flat.target_weights, spaces.get(flat.layout))
        self._acting = MLP(flat.weights, Workspaces(envs).get(flat.layout))
        self._features, self._acting_features = (
            Features(agent.extractor, agent.action_size, 1, batch, ofenet)
            for batch in (agent.batch_size, envs)
        )
        self._rows = np.arange(agent.batch_size)
        self._support = None if agent.policy.support is None else agent.policy.support.numpy()

    def _outputs(self, network: MLP, z: np.ndarray) -> np.ndarray:
        """[actions, outputs, batch]"""
        return network.forward(z).reshape(self._agent.action_size, -1, z.shape[-1])

    def _best(self, outputs: np.ndarray) -> np.ndarray:
        if self._support is None:
            return outputs.sum(1).argmax(0)
        odds = np.exp(outputs - outputs.max(1, keepdims=True))
        return (self._support @ odds / odds.sum(1)).argmax(0)

    @fast_floats
    def greedy(self, obs: np.ndarray) -> np.ndarray:
        return self._best(self._outputs(self._acting, self._acting_features.encode(obs[None])))

    @fast_floats
    def learn(self, batch: Batch, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
        agent, rows = self._agent, self._rows
        next_z = self._features.encode(batch.next_obs.numpy()[None])
        next_outputs = self._outputs(self._target, next_z)
        best = self._best(self._outputs(self._online, next_z) if agent.double_q else next_outputs)
        outputs = self._outputs(self._online, self._features.encode(batch.obs.numpy()[None]))
        actions = batch.action.numpy()[:, 0].astype(np.intp)
        taken = torch.from_numpy(outputs[actions, :, rows]).requires_grad_()
        loss, errors = agent.weighted_loss(
            batch, taken, torch.from_numpy(next_outputs[best, :, rows]), weights
        )
        gradient = np.zeros_like(outputs)
        gradient[actions, :, rows] = torch.autograd.grad(loss, taken)[0].numpy()
        self._online.backward(gradient.reshape(1, -1, len(rows)))
        self._flat.step(agent.max_grad_norm, agent.rate_share)
        return loss.detach(), errors
