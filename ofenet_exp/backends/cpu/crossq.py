"""CrossQ's two losses on the CPU. `agents/crossq.py` says what they are."""

import functools

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.agents.crossq import CrossQ
from ofenet_exp.backends.blueprint import WithScratch
from ofenet_exp.backends.cpu.features import features_for
from ofenet_exp.backends.cpu.gaussian import Sample
from ofenet_exp.backends.cpu.renorm import FlatRenormed, RenormedPass
from ofenet_exp.backends.cpu.scratch import fast_floats, zeros
from ofenet_exp.interfaces import Batch


class TunedCrossQ(WithScratch, CrossQ):
    def allocate(self) -> None:
        batch, scratch = self.batch_size, functools.cache(lambda place, *shape: zeros(*shape))
        actors = FlatRenormed([self.policy.actor.net], self.actor_optimizer)
        critics = FlatRenormed(self.critics, self.critic_optimizer)
        self._step_actor, self._step_critics = actors.step, critics.step
        self._actor = RenormedPass(actors.networks[0], batch, True, scratch)
        self._next_actor = RenormedPass(actors.networks[0], batch, False, scratch)
        self._critics = [RenormedPass(layers, 2 * batch, True, scratch) for layers in critics.networks]
        self._judges = [RenormedPass(layers, batch, False, scratch) for layers in critics.networks]
        self._features = features_for(self.extractor, self.action_size, 1, batch)

    def _draw(self, actor: RenormedPass) -> Sample:
        """Actions for the encoded observations, which it adds to the features."""
        actor.inputs[:] = self._features.z[0, 1:]
        sample = Sample(actor.forward()[None], torch.randn(self.batch_size, self.action_size).numpy()[None])
        self._features.encode_action(sample.action)
        return sample

    @fast_floats
    def fit_critics(self, batch: Batch, alpha: Tensor) -> float:
        features, size, (first, second) = self._features, self.batch_size, self._critics
        obs, action, reward, next_obs, discount = (part.numpy() for part in batch)
        features.encode(next_obs[None])
        next_log_prob = self._draw(self._next_actor).log_prob()
        first.inputs[:, size:] = features.z_sa[0, 1:]
        features.encode(obs[None])
        features.encode_action(action.T)
        first.inputs[:, :size] = features.z_sa[0, 1:]
        second.inputs[:] = first.inputs

        errors = np.stack([critic.forward() for critic in self._critics])
        next_value = errors[..., size:].min(0) - float(alpha) * next_log_prob
        errors[..., :size] -= self.reward_scale * reward + discount * next_value
        errors[..., size:] = 0  # the next step's values have a gradient only through the batch's statistics
        for critic, error in zip(self._critics, errors, strict=True):
            critic.backward(error / size)
        self._step_critics()
        return float(np.vdot(errors, errors)) / (2 * size)

    @fast_floats
    def fit_actor(self, obs: Tensor, alpha: Tensor) -> tuple[float, float]:
        """The features of `obs` are still there from `fit_critics`."""
        features, size, temperature = self._features, self.batch_size, float(alpha)
        sample, first_row = self._draw(self._actor), features.action_rows.start
        for judge in self._judges:
            judge.inputs[:] = features.z_sa[0, 1:]
        values = np.stack([judge.forward() for judge in self._judges])
        shares = (values == values.min(0)).astype(np.float32)
        shares /= -size * shares.sum(0)
        gradient = np.zeros_like(features.z_sa[0, first_row:])
        for judge, share in zip(self._judges, shares, strict=True):
            gradient += judge.backward(share)[first_row - 1 :]
        self._actor.backward(sample.backward(features.action_gradient(gradient), temperature / size)[0])
        self._step_actor()
        entropy = -float(sample.log_prob().mean())
        return float(np.vdot(values, shares)) - temperature * entropy, entropy
