"""What the learners for several agents share: the rollout, what a critic sees, and λ-returns.

Agents with equal spaces are a group, and share its actor and its critic.
"""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from ofenet_exp.agents.feeding import train_extractor, value_features
from ofenet_exp.agents.on_policy import OnPolicy, Samples, advantages
from ofenet_exp.agents.on_policy.curiosity import Curiosity
from ofenet_exp.agents.schedules import rate_share
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.buffers.rollout import Rollout
from ofenet_exp.interfaces import (
    Agent,
    BatchSize,
    Fraction,
    Metrics,
    Rate,
    Settings,
    Setup,
    Size,
    Spaces,
    Tally,
    Transition,
    Widths,
)
from ofenet_exp.interfaces.teams import Seats, TeamSpaces
from ofenet_exp.nets.footprint import mlp_bytes
from ofenet_exp.nets.normalizer import Normalizer
from ofenet_exp.nets.stochastic import encode_in_parts
from ofenet_exp.nets.team import TeamCritic, TeamExtractor, TeamPolicy, mean_metrics


class View(NamedTuple):
    """What a group has before it, with the axes [time, environment, agent]."""

    seats: Seats
    z: Tensor
    features: Tensor  # what the actor reads
    inputs: Tensor  # what the critic reads, which ends in the features

    def preceded_by(self, more: Tensor) -> "View":
        return self._replace(inputs=torch.cat([more, self.inputs], -1))


class Steps(NamedTuple):
    now: View
    action: Tensor
    reward: Tensor
    then: View


class Team(Agent):
    policy: TeamPolicy
    several_agents = discrete_actions = multi_discrete_actions = True
    central = False  # whether critics also see who is there, and the state or else all the agents' features

    def __init__(
        self,
        setup: Setup,
        extractor: TeamExtractor,
        *,
        hidden: Widths = (64, 64),
        rollout_steps: BatchSize = 128,
        buffer_size: Size = 1_000_000,
        gamma: Fraction = 0.99,
        gae_lambda: Fraction = 0.8,
        decay_steps: Size | None = None,
        normalize_features: bool = True,
        normalize_reward: bool = True,
        reward_clip: Rate | None = None,
        reward_scale: Rate = 1.0,
        icm: bool = False,
        icm_bonus: Rate = 0.02,
        tanh_actor: bool = False,
    ) -> None:
        super().__init__()
        spaces = self.spaces = extractor.spaces
        self.device, self.steps_per_cycle = setup.device, rollout_steps * setup.num_envs
        self.gamma, self.gae_lambda, self.decay_steps = gamma, gae_lambda, decay_steps
        self.reward_scale, self.reward_clip, self.icm_bonus = reward_scale, reward_clip or math.inf, icm_bonus
        self.policy = TeamPolicy(extractor, hidden, normalize_features, tanh_actor)
        self.rollout, self.steps = Rollout(spaces, rollout_steps), Tally()
        self.buffer = ReplayBuffer(setup, buffer_size) if extractor.batch_size else None  # for the extractor
        self._explored = False  # from `act` until `observe`

        normalizes_state = self.central and spaces.state_size and normalize_features
        self.state_normalizer = Normalizer(spaces.state_size) if normalizes_state else None
        sizes = list(zip(spaces.groups, (own.feature_size for own in self.policy.groups), strict=True))
        overview = spaces.agents + (spaces.state_size or sum(group.agents * size for group, size in sizes))
        critics, self.curiosity = nn.ModuleList(), nn.ModuleList()
        for group, size in sizes:
            more_inputs, outputs = self.critic_sizes(group.spaces)
            inputs = more_inputs + self.central * overview + size
            critics.append(TeamCritic(inputs, hidden, outputs, normalize_reward))
            if icm:
                self.curiosity.append(Curiosity(dataclasses.replace(setup, spaces=group.spaces), size))
        self.critics = cast(Sequence[TeamCritic], critics)

    resolve = staticmethod(OnPolicy.resolve)
    steps_before_learning = staticmethod(OnPolicy.steps_before_learning)

    @staticmethod
    def storage_bytes(settings: Settings, spaces: Spaces, steps: int) -> int:
        """As with OFENet, which reads no images."""
        images = any(group.spaces.image for group in cast(TeamSpaces, spaces).groups)
        return OnPolicy.storage_bytes(settings, spaces, 0 if images else steps)

    @staticmethod
    def network_bytes(settings: Settings, spaces: Spaces, features: int) -> int:
        """As with central critics, and one environment's rollout."""
        team, hidden = cast(TeamSpaces, spaces), settings["hidden"]
        overview = (team.state_size or team.agents * features) + team.action_size
        return sum(
            mlp_bytes([inputs, *hidden, own.action_size], 2 * agents * settings["rollout_steps"])
            for own, agents in team.groups
            for inputs in (features, overview + features)
        )

    def critic_sizes(self, spaces: Spaces) -> tuple[int, int]:
        """For a group with these spaces: the inputs that `learn` puts before a view's, and the outputs."""
        return 0, 1

    @property
    def rate_share(self) -> float:
        return rate_share(self.steps.count, self.decay_steps)

    @torch.no_grad()
    def act(self, obs: np.ndarray) -> np.ndarray:
        """The codec clips a continuous action, and the rollout keeps it as it was drawn."""
        self._explored = True
        return self.policy(torch.as_tensor(obs, device=self.device), explore=True).cpu().numpy()

    def observe(self, transition: Transition) -> None:
        self.steps.count += len(transition.reward)
        if self.buffer is not None:
            self.buffer.add(transition)
        if self._explored:  # a random step of the warm-up is for the extractor alone
            self.rollout.add(transition)
            self._explored = False

    def update_extractor(self) -> Metrics:
        assert self.buffer is not None
        size, length = self.extractor.batch_size, self.extractor.sequence_length
        return self.extractor.update(self.buffer.sample_for_extractor(size, length))

    def update(self) -> Metrics:
        """Whatever changes the features waits until the policies have learned."""
        if not self.rollout.full:
            return {}
        rollout = self.rollout.drain()
        obs, action, next_obs = (
            torch.as_tensor(part, device=self.device)
            for part in (rollout.obs, rollout.action, rollout.next_obs)
        )
        team, reports = self.steps_by_group(obs, action, next_obs), []
        present = [group for group, steps in enumerate(team) if steps.now.seats.acts.any()]
        for group in present:
            if self.curiosity:
                reports.append(self._add_curiosity(group, team[group]))
            reports.append(self.learn(group, team))
        for group in present:
            if normalizer := self.policy.groups[group].normalizer:
                normalizer.update(team[group].now.z[team[group].now.seats.acts])
        if self.state_normalizer:
            self.state_normalizer.update(self.spaces.state(obs).flatten(0, 1))
        reports.append(train_extractor(self, math.ceil(self.rate_share * self.steps_per_cycle)))
        return mean_metrics(reports)

    def steps_by_group(self, obs: Tensor, action: Tensor, next_obs: Tensor) -> list[Steps]:
        parts = zip(self._views(obs), self.spaces.actions(action), self._views(next_obs), strict=True)
        scale, limit = self.reward_scale, self.reward_clip
        return [
            Steps(now, own, scale * then.seats.reward.clamp(-limit, limit), then) for now, own, then in parts
        ]

    @torch.no_grad()
    def _views(self, obs: Tensor) -> list[View]:
        views, state = [], self.spaces.state(obs)
        for group, seats in enumerate(self.spaces.seats(obs)):
            z = encode_in_parts(self.policy.extractor.groups[group], rows := seats.obs.flatten(0, -2))
            features = self.policy.groups[group].features(z, rows).unflatten(0, seats.acts.shape)
            views.append(View(seats, z.unflatten(0, seats.acts.shape), features, features))
        if not self.central:
            return views
        if self.spaces.state_size:
            shared = [self.state_normalizer(state) if self.state_normalizer else state]
        else:
            shared = [(view.features * view.seats.lives[..., None]).flatten(-2) for view in views]
        overview = torch.cat([*shared, *(view.seats.lives for view in views)], -1)[..., None, :]
        return [view.preceded_by(overview.expand(*view.seats.acts.shape, -1)) for view in views]

    def _add_curiosity(self, group: int, steps: Steps) -> Metrics:
        acted, curiosity = steps.now.seats.acts, cast(Curiosity, self.curiosity[group])
        surprise, loss = curiosity.surprise_then_learn(
            steps.now.features[acted], steps.action[acted], steps.then.features[acted]
        )
        steps.reward[acted] += self.icm_bonus * surprise
        return {"icm/bonus": self.icm_bonus * surprise.mean(), "loss/icm": loss}

    @torch.no_grad()
    def samples(self, group: int, steps: Steps, value: Tensor, next_value: Tensor) -> Samples:
        """A row for each step that an agent took, with its λ-return as the critic's target."""
        now, then, acted = steps.now, steps.then, steps.now.seats.acts
        # Only a true termination has no value after it: a time limit and the rollout's end bootstrap.
        errors = steps.reward + self.gamma * then.seats.lives * next_value - value
        sums = advantages(errors.cpu().numpy(), ~then.seats.acts.cpu().numpy(), self.gamma * self.gae_lambda)
        advantage, action = torch.as_tensor(sums, device=self.device)[acted], steps.action[acted]
        log_prob = self.policy.groups[group].actor(now.features[acted]).log_prob(action)
        target = self.critics[group].targets(value[acted] + advantage)
        return Samples(now.seats.obs[acted], now.inputs[acted], action, log_prob, advantage, target)

    def own_features(self, group: int, samples: Samples) -> Tensor:
        return samples.features[:, -self.policy.groups[group].feature_size :]

    def critic_outputs(self, group: int, samples: Samples) -> Tensor:
        """With a gradient for an extractor that is `trained_by_agent`, through the agent's own features."""
        inputs, extractor, own = (
            samples.features,
            self.policy.extractor.groups[group],
            self.policy.groups[group],
        )
        if extractor.trained_by_agent:
            features = own.features(value_features(extractor, samples.obs), samples.obs)
            inputs = torch.cat([inputs[:, : -own.feature_size], features], 1)
        return self.critics[group](inputs)

    @abstractmethod
    def learn(self, group: int, team: list[Steps]) -> Metrics:
        """The update of one group that has acted in this rollout."""
