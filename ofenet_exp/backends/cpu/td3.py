"""TD3's `learn` on the CPU. `agents/td3.py` says what it computes."""

import numpy as np
from torch import Tensor

from ofenet_exp.agents.td3 import TD3
from ofenet_exp.backends.blueprint import WithScratch
from ofenet_exp.backends.cpu.critics import Critics
from ofenet_exp.backends.cpu.features import features_for
from ofenet_exp.backends.cpu.flat_network import FlatNetworks
from ofenet_exp.backends.cpu.mlp import Workspaces
from ofenet_exp.backends.cpu.scratch import fast_floats
from ofenet_exp.interfaces import Batch, Metrics


class TunedTD3(WithScratch, TD3):
    def allocate(self) -> None:
        spaces = Workspaces(self.batch_size)
        self._critics = Critics(self, spaces, "first")
        self._flat = FlatNetworks([self.policy.actor], self.actor_optimizer, self.target_actor, self.tau)
        self._actor = self._flat.live[0].mlp(spaces, holder="actor")
        self._target_actor = self._flat.targets[0].mlp(spaces)
        self._features = features_for(self.extractor, self.action_size, 1, self.batch_size)

    @fast_floats
    def learn(self, batch: Batch, smoothing: Tensor, actors_turn: bool) -> Metrics:
        critics, features = self._critics, self._features
        obs, action, reward, next_obs, discount = (part.numpy() for part in batch)
        features.encode(next_obs[None])
        next_action = np.tanh(self._target_actor.forward(features.z)) + smoothing.numpy().T
        features.encode_action(next_action.clip(-1, 1))
        next_value = critics.lowest_target(features.z_sa, range(self.n_critics))
        target = self.reward_scale * reward + discount * next_value
        features.encode(obs[None])
        features.encode_action(action.T)
        metrics = {"loss/critic": critics.regress(features.z_sa, target, move_targets=actors_turn)}
        if not actors_turn:
            return metrics

        chosen = np.tanh(self._actor.forward(features.z))
        features.encode_action(chosen)
        value, gradient = critics.value_and_gradient(features.z_sa, features.action_rows.start)
        self._actor.backward(features.action_gradient(gradient) * (1 - chosen * chosen))
        self._flat.step(lr_share=self.actor_lr_share)
        return {**metrics, "loss/actor": -value}
