"""REDQ's `learn` and `act` on the CPU. `agents/redq.py` says what they compute."""

import functools
import math

import numpy as np
import torch

from ofenet_exp.agents.redq import REDQ, Draws
from ofenet_exp.backends.blueprint import WithScratch
from ofenet_exp.backends.cpu.critics import Critics
from ofenet_exp.backends.cpu.features import features_for
from ofenet_exp.backends.cpu.flat_network import FlatNetworks
from ofenet_exp.backends.cpu.flat_optimizers import rearranged
from ofenet_exp.backends.cpu.gaussian import Sample
from ofenet_exp.backends.cpu.mlp import Workspaces
from ofenet_exp.backends.cpu.scratch import fast_floats, stack_size
from ofenet_exp.interfaces import Metrics


class TunedREDQ(WithScratch, REDQ):
    def allocate(self) -> None:
        batch, spaces = self.batch_size, Workspaces(self.batch_size)
        self._critics = Critics(self, spaces, self.actor_value)
        self._flat_actor = FlatNetworks([self.policy.actor.net], self.actor_optimizer)
        (actor,) = self._flat_actor.live
        alpha = rearranged(self.alpha_optimizer, (1,), lambda flat: [flat[0]])
        self._log_alpha, self._alpha_gradient = alpha.weights.numpy(), np.zeros(1, np.float32)
        self._begin_alpha = alpha.begin_step
        self._step_alpha = alpha.stepper(torch.from_numpy(self._alpha_gradient))

        features = functools.partial(features_for, self.extractor, self.action_size)
        # The batches of this many updates are encoded together.
        rows = self.extractor.state_action_size + sum(actor.layout.widths)
        self._together = stack_size(self.utd, batch * rows)
        self._now, self._next = (features(self._together, batch) for _ in range(2))
        self._own = self._now if self._together == 1 else features(1, batch)
        self._actor = actor.mlp(spaces, holder="actor")
        self._next_actor = actor.mlp(spaces, self._together)
        self._acting = features(1, self.buffer.num_envs)
        self._acting_actor = actor.mlp(Workspaces(self.buffer.num_envs))

    @fast_floats
    def act(self, obs: np.ndarray) -> np.ndarray:
        self._acting.encode(self.inputs(obs)[None])
        noise = self.noise(1, len(obs)).numpy()
        return Sample(self._acting_actor.forward(self._acting.z), noise).action[0].T

    def learn(self, draws: Draws) -> Metrics:
        metrics: Metrics = {}
        for batch in draws.extractor_batches:
            metrics = self.fit_extractor(batch)
        return {**metrics, **self._learn(draws)}

    @fast_floats
    def _learn(self, draws: Draws) -> Metrics:
        alpha = float(np.exp(self._log_alpha[0]))
        critic_loss = self._update_critics(draws, alpha)
        actor_loss, entropy = self._update_actor(draws.actor_noise.numpy()[None], alpha)
        if self.learn_alpha:
            self._alpha_gradient[0] = entropy - self.target_entropy
            self._begin_alpha()
            self._step_alpha()
        return {"loss/critic": critic_loss, "loss/actor": actor_loss, "alpha": alpha, "entropy": entropy}

    def _update_critics(self, draws: Draws, alpha: float) -> float:
        now, following, loss = self._now, self._next, math.nan
        obs, action, reward, next_obs, discount = (part.numpy() for part in draws.batches)
        noise, subsets = draws.next_noise.numpy(), draws.subsets.tolist()
        for first in range(0, self.utd, self._together):
            updates = slice(first, first + self._together)
            following.encode(next_obs[updates])
            sample = Sample(self._next_actor.forward(following.z), noise[updates])
            following.encode_action(sample.action)
            known = self.reward_scale * reward[updates] - alpha * discount[updates] * sample.log_prob()
            now.encode(obs[updates])
            now.encode_action(action[updates].mT)
            for place, g in enumerate(range(first, updates.stop)):
                lowest = self._critics.lowest_target(following.z_sa[place, None], subsets[g])
                loss = self._critics.regress(now.z_sa[place, None], known[place] + discount[g] * lowest)
        return loss

    def _update_actor(self, noise: np.ndarray, alpha: float) -> tuple[float, float]:
        features = self._own
        if features is not self._now:
            features.z[0] = self._now.z[-1]
        sample = Sample(self._actor.forward(features.z), noise)
        features.encode_action(sample.action)
        value, gradient = self._critics.value_and_gradient(features.z_sa, features.action_rows.start)
        self._actor.backward(sample.backward(features.action_gradient(gradient), alpha / self.batch_size))
        self._flat_actor.step()
        entropy = -float(sample.log_prob().sum()) / self.batch_size
        return -alpha * entropy - value, entropy
