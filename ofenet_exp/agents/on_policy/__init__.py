"""What the on-policy agents share: collecting a rollout, and estimating its advantages."""

import contextlib
import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.agents.feeding import train_extractor, with_clipped_reward
from ofenet_exp.agents.on_policy.curiosity import Curiosity
from ofenet_exp.agents.realign import Layer, first_layers, realigned, rows_to_fit
from ofenet_exp.agents.schedules import rate_share
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.buffers.rollout import Rollout
from ofenet_exp.interfaces import (
    Agent,
    BatchSize,
    Extractor,
    Fraction,
    Metrics,
    Optimizer,
    Rate,
    Settings,
    Setup,
    Size,
    Spaces,
    Tally,
    Transition,
    Widths,
)
from ofenet_exp.nets.footprint import mlp_bytes
from ofenet_exp.nets.mlp import tanh_mlp
from ofenet_exp.nets.normalizer import Normalizer
from ofenet_exp.nets.stochastic import StochasticPolicy, encode_in_parts


def advantages(errors: np.ndarray, ended: np.ndarray, decay: float) -> np.ndarray:
    """GAE (Schulman et al. 2016): the one-step errors [time, env] of each episode, summed with decay γλ."""
    sums, carried = errors.copy(), decay * ~ended
    for t in reversed(range(len(errors) - 1)):
        sums[t] += carried[t] * sums[t + 1]
    return sums


class Samples(NamedTuple):
    obs: Tensor
    features: Tensor  # normalised
    action: Tensor
    log_prob: Tensor  # as the action was drawn
    advantage: Tensor
    value_target: Tensor

    def standardized(self) -> "Samples":
        spread, mean = torch.std_mean(self.advantage, correction=0)
        return self._replace(advantage=(self.advantage - mean) / (spread + 1e-8))

    def batches(self, size: int, epochs: int) -> Iterator["Samples"]:
        """Shuffled, and with any remainder spread over the batches."""
        count = len(self.obs)
        for _ in range(epochs):
            for rows in torch.randperm(count, device=self.obs.device).tensor_split(max(1, count // size)):
                yield Samples(*(part.index_select(0, rows) for part in self))


class OnPolicy(Agent):
    policy: StochasticPolicy
    running_return: Tensor
    discrete_actions = multi_discrete_actions = may_observe_late = True
    _real_rows: slice | Tensor = slice(None)  # while it learns: the rollout's rows that are no resets

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        rollout_steps: BatchSize = 2048,
        gamma: Fraction = 0.99,
        gae_lambda: Fraction = 0.95,
        hidden: Widths = (64, 64),
        normalize_features: bool = True,
        normalize_reward: bool = True,
        reward_scale: Rate = 1.0,
        reward_clip: Rate | None = None,
        decay_steps: Size | None = None,
        icm: bool = False,
        icm_bonus: Rate = 0.02,
        buffer_size: Size = 1_000_000,
        realign: bool = True,
    ) -> None:
        super().__init__()
        spaces, self.device, self.discrete = setup.spaces, setup.device, setup.spaces.discrete
        self.steps_per_cycle, self.gamma, self.gae_lambda = rollout_steps * setup.num_envs, gamma, gae_lambda
        self.reward_scale, self.reward_clip = reward_scale, reward_clip
        self.decay_steps, self.icm_bonus = decay_steps, icm_bonus
        self.realign = realign and extractor.updates_per_step > 0

        self.rollout, self.steps = Rollout(spaces, rollout_steps), Tally()
        self.buffer = ReplayBuffer(setup, buffer_size) if extractor.batch_size else None  # for the extractor
        softmax = {name: value for name in ("choices", "masked") if (value := getattr(spaces, name))}
        self.policy = StochasticPolicy(
            extractor, hidden, spaces.action_size, self.discrete, normalize_features, **softmax
        )
        self.critic = tanh_mlp(self.policy.feature_size, hidden, 1, output_gain=1.0)
        self.return_scale = Normalizer(1) if normalize_reward else None
        self.register_buffer("running_return", torch.zeros(setup.num_envs))
        self.curiosity = Curiosity(setup, self.policy.feature_size) if icm else None
        self._drawn: np.ndarray | None = None  # from `act` until `observe`

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        return {} if settings["icm"] else {"icm_bonus": 0.02}  # which then does nothing

    @classmethod
    def resolve_pairing(cls, settings: Settings, extractor: type[Extractor], its_settings: Settings) -> dict:
        return {} if extractor.keeps_learning(its_settings) else {"realign": False}

    @staticmethod
    def storage_bytes(settings: Settings, spaces: Spaces, steps: int) -> int:
        """As with OFENet, and with one environment's rollout."""
        replayed = 0 if spaces.image else min(settings["buffer_size"], steps)
        return ReplayBuffer.bytes_for(spaces, replayed) + Rollout.bytes_for(spaces, settings["rollout_steps"])

    @staticmethod
    def network_bytes(settings: Settings, spaces: Spaces, features: int) -> int:
        return 2 * mlp_bytes([features, *settings["hidden"], spaces.action_size], settings["rollout_steps"])

    @staticmethod
    def steps_before_learning(settings: Settings, num_envs: int) -> int:
        return settings["rollout_steps"] * num_envs

    @property
    def rate_share(self) -> float:
        return rate_share(self.steps.count, self.decay_steps)

    @torch.no_grad()
    def act(self, obs: np.ndarray) -> np.ndarray:
        drawn = self._drawn = self._draw_actions(torch.as_tensor(obs, device=self.device)).cpu().numpy()
        return drawn if self.discrete else drawn.clip(-1, 1)

    def _draw_actions(self, obs: Tensor) -> Tensor:
        return self.policy.actor.sample(self.policy.features(self.extractor.encode(obs), obs))

    def observe(self, transition: Transition) -> None:
        """The rollout keeps an action as it was drawn, and leaves out the warm-up's random ones."""
        self.steps.count += len(transition.reward)
        if self.buffer is not None:
            self.buffer.add(transition)
        self.add_to_rollout(transition)

    def add_to_rollout(self, played: Transition, is_real: np.ndarray | None = None) -> None:
        """Once for each `act`. The loop calls it first where `observe` may come late."""
        if self._drawn is not None:
            self.rollout.add(
                with_clipped_reward(played, self.reward_clip)._replace(action=self._drawn), is_real
            )
            self._drawn = None

    def update_extractor(self) -> Metrics:
        assert self.buffer is not None
        extractor = self.extractor
        return extractor.update(
            self.buffer.sample_for_extractor(extractor.batch_size, extractor.sequence_length)
        )

    def update(self) -> Metrics:
        if not self.rollout.full:
            return {}
        if (is_real := self.rollout.is_real) is not None:
            self._real_rows = torch.as_tensor(np.flatnonzero(is_real), device=self.device)
        samples, z, metrics = self.appraise(self.rollout.drain())
        metrics = {**metrics, **self._update_policy_and_features(samples, z)}
        vars(self).pop("_real_rows", None)
        return metrics

    def _update_policy_and_features(self, samples: Samples, z: Tensor) -> Metrics:
        """Whatever changes the features waits until the policy has learned, so its ratio starts at 1."""
        metrics = self.learn(samples)
        with self._realigned(samples.obs):
            self._track_features(z)
            return {**metrics, **self._train_extractor()}

    def _realigned(self, rollout_obs: Tensor) -> contextlib.AbstractContextManager[None]:
        if not self.realign or self.buffer is None:
            return contextlib.nullcontext()
        obs = torch.cat([rollout_obs, self.buffer.sample(rows_to_fit(self.extractor.state_size)).obs])
        return realigned(lambda: [self.policy.normalized(self._encode(obs))], [self._first_layers()])

    def _first_layers(self) -> list[Layer]:
        return first_layers([self.policy.actor, self.critic])

    def _track_features(self, z: Tensor) -> None:
        if self.policy.normalizer:
            self.policy.normalizer.update(z)

    def _train_extractor(self) -> Metrics:
        # A policy whose rate has decayed could not follow features that kept moving at full speed.
        return train_extractor(self, math.ceil(self.rate_share * self.steps_per_cycle))

    def appraise(self, steps: Transition) -> tuple[Samples, Tensor, Metrics]:
        """The samples, the features before they were normalised, and curiosity's metrics."""
        obs, action, reward, next_obs, terminated, _, first = (
            torch.as_tensor(part, device=self.device).flatten(0, 1) for part in steps
        )
        z, next_z, metrics = self._encode(obs), self._encode(next_obs), {}
        features, next_features = self.policy.features(z, obs), self.policy.features(next_z, next_obs)
        reward = self.reward_scale * reward
        if self.curiosity:
            real = (part[self._real_rows] for part in (features, action, next_features))
            surprise, loss = self.curiosity.surprise_then_learn(*real)
            reward[self._real_rows] += self.icm_bonus * surprise
            metrics = {"icm/bonus": self.icm_bonus * surprise.mean(), "loss/icm": loss}
        with torch.no_grad():
            reward, value = self._normalized_reward(reward, first), self._state_values(features)
            # Only a true termination has no value after it: a time limit and the rollout's end bootstrap.
            errors = reward + self.gamma * ~terminated * self._state_values(next_features) - value
            by_time, ended = errors.view(steps.reward.shape).cpu().numpy(), steps.terminated | steps.truncated
            ended[:-1] |= steps.first[1:]  # a resume may have begun a new episode
            sums = advantages(by_time, ended, self.gamma * self.gae_lambda)
            advantage = torch.as_tensor(sums, device=self.device).flatten()
            log_prob = self._log_prob_as_drawn(features, action)
        columns = obs, features, action, log_prob, advantage, value + advantage
        return Samples(*(column[self._real_rows] for column in columns)), z[self._real_rows], metrics

    def _encode(self, obs: Tensor) -> Tensor:
        return encode_in_parts(self.extractor, obs)

    def _state_values(self, features: Tensor) -> Tensor:
        return self.critic(features)[:, 0]

    def _log_prob_as_drawn(self, features: Tensor, action: Tensor) -> Tensor:
        return self.policy.actor(features).log_prob(action)

    def _normalized_reward(self, reward: Tensor, first: Tensor) -> Tensor:
        """Divided by the running spread of the discounted return."""
        if not self.return_scale:
            return reward
        returns = reward.view(-1, len(self.running_return)).cpu().numpy().copy()
        carried = self.gamma * ~first.view(returns.shape).cpu().numpy()
        running = self.running_return.cpu().numpy()
        for t in range(len(returns)):
            returns[t] += carried[t] * running
            running = returns[t]
        self.running_return.copy_(torch.from_numpy(running))
        self.return_scale.update(torch.as_tensor(returns, device=self.device).view(-1, 1)[self._real_rows])
        return self.return_scale.scale(reward)

    def value_loss(self, samples: Samples) -> Tensor:
        features = samples.features
        if self.extractor.trained_by_agent:
            z = self.extractor.encode_to_learn(samples.obs.float())
            features = self.policy.features(z, samples.obs)
        return (self.critic(features)[:, 0] - samples.value_target).square().mean()

    def _fit_critic(self, samples: Samples, optimizer: Optimizer, batch_size: int, epochs: int) -> Tensor:
        """For an agent whose critic learns apart from its actor. Gives the mean loss."""
        losses = []
        for batch in samples.batches(batch_size, epochs):
            loss = self.value_loss(batch)
            optimizer.minimize(loss, lr_share=self.rate_share)
            losses.append(loss.detach())
        return torch.stack(losses).mean()

    @abstractmethod
    def learn(self, samples: Samples) -> Metrics: ...
