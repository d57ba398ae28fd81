"""TD3's `learn` on the CPU. `agents/td3.py` says what it computes."""

import numpy as np
from torch import Tensor

from ofenet_exp.agents.td3 import TD3
from ofenet_exp.interfaces import Batch, Metrics
from ofenet_exp.tuned.critics import Critics
from ofenet_exp.tuned.features import Features, TunedOFENet
from ofenet_exp.tuned.flat_network import FlatNetwork
from ofenet_exp.tuned.mlp import MLP, Workspaces
from ofenet_exp.tuned.scratch import fast_floats


class TunedTD3:
    def __init__(self, agent: TD3, ofenet: TunedOFENet | None) -> None:
        self._agent, spaces = agent, Workspaces(agent.batch_size)
        self._critics = Critics(agent, spaces, "first")
        flat = self._flat = FlatNetwork(
            agent.policy.actor, agent.actor_optimizer, agent.target_actor, agent.tau
        )
        self._actor = MLP(flat.weights, spaces.get(flat.layout, holder="actor"), flat.gradients)
        self._target_actor = MLP(flat.target_weights, spaces.get(flat.layout))
        self._features = Features(agent.extractor, agent.action_size, 1, agent.batch_size, ofenet)

    @fast_floats
    def learn(self, batch: Batch, smoothing: Tensor, actors_turn: bool) -> Metrics:
        agent, critics, features = self._agent, self._critics, self._features
        obs, action, reward, next_obs, discount = (part.numpy() for part in batch)
        features.encode(next_obs[None])
        features.encode_action(
            (np.tanh(self._target_actor.forward(features.z)) + smoothing.numpy().T).clip(-1, 1)
        )
        target = agent.reward_scale * reward + discount * critics.lowest_target(
            features.z_sa, range(agent.n_critics)
        )
        features.encode(obs[None])
        features.encode_action(action.T)
        metrics = {"loss/critic": critics.regress(features.z_sa, target, move_targets=actors_turn)}
        if not actors_turn:
            return metrics

        chosen = np.tanh(self._actor.forward(features.z))
        features.encode_action(chosen)
        value, gradient = critics.value_and_gradient(features.z_sa, features.action_rows.start)
        self._actor.backward(features.action_gradient(gradient) * (1 - chosen * chosen))
        self._flat.step(lr_share=agent.actor_lr_share)
        return {**metrics, "loss/actor": -value}
