"""HIRO (Nachum et al. 2018): a manager sets subgoals, and a worker is paid for nearing them."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import torch
from annotated_types import Gt
from torch import Tensor

from ofenet_exp.agents.feeding import train_extractor, value_features
from ofenet_exp.agents.hiro.level import Level, RootMeanSquare, Steps
from ofenet_exp.agents.hiro.settings import CANDIDATES, Entries, PlannedAsHIRO, entries, limits, with_target
from ofenet_exp.agents.off_policy import normalized_span
from ofenet_exp.agents.realign import readers_realigned
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.buffers.segments import Segment, Segments
from ofenet_exp.interfaces import (
    Batch,
    BatchSize,
    Extractor,
    Fraction,
    Metrics,
    NotNegative,
    Rate,
    Setup,
    Several,
    Size,
    Tally,
    Transition,
    Widths,
)
from ofenet_exp.nets.hierarchy import HierarchicalPolicy

_CANDIDATE_SPREAD = 0.5  # of the subgoal's limit


class HIRO(PlannedAsHIRO):
    """A subgoal g is kept as its target p(s) + g, so g′ = p(s) + g − p(s′) holds by construction."""

    policy: HierarchicalPolicy
    may_observe_late = False

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        subgoal: Entries = "auto",
        subgoal_limit: Sequence[Rate] | Rate | Literal["auto"] = "auto",
        task_goal: Entries = "auto",
        horizon: Several = 10,
        correction: bool = True,
        manager_every: Several = 5,
        worker_every: Several = 1,
        manager_noise: NotNegative = 0.5,
        worker_noise: NotNegative = 0.2,
        manager_entropy: NotNegative = 0.0,
        worker_entropy: NotNegative = 0.0,
        gamma: Fraction = 0.95,
        worker_gamma: Fraction = 0.9,
        reward_scale: Rate | Literal["auto"] = "auto",
        hidden: Widths = (300, 300),
        batch_size: BatchSize = 100,
        buffer_size: Size = 200_000,
        tau: Annotated[Fraction, Gt(0)] = 0.02,
        actor_lr_share: Rate = 1.0,
        normalize_features: bool = True,
        realign: bool = True,
    ) -> None:
        super().__init__()
        spaces, self.device, self.obs_size = setup.spaces, setup.device, setup.spaces.obs_size
        self.horizon, self.correction, self.batch_size = horizon, correction, batch_size
        self.gamma, self.worker_gamma, self.reward_scale = gamma, worker_gamma, reward_scale
        self.manager_every, self.worker_every = manager_every, worker_every
        self.realign = realign
        self.steps_per_cycle = 2 * max(manager_every, worker_every)  # an actor learns every second time
        subgoal, task_goal = entries("subgoal", subgoal, spaces), entries("task_goal", task_goal, spaces)
        size = len(subgoal)
        self.policy = HierarchicalPolicy(
            extractor,
            hidden,
            spaces.action_size,
            horizon,
            subgoal,
            limits(subgoal_limit, size),
            task_goal,
            stochastic=(manager_entropy > 0, worker_entropy > 0),
            normalized=normalized_span(setup, normalize_features),
        )
        level = functools.partial(Level, setup, hidden, tau, actor_lr_share)
        inputs = extractor.state_size + size + len(task_goal)
        self.manager = level(self.policy.manager, inputs, manager_noise, manager_entropy)
        inputs = extractor.state_action_size + size
        self.worker = level(self.policy.worker, inputs, worker_noise, worker_entropy, extractor)
        self.buffer = ReplayBuffer(replace(setup, spaces=with_target(spaces, size)), buffer_size)
        self.segments = Segments(setup, buffer_size, horizon, size)
        self.rewards, self.updates = RootMeanSquare(), Tally()
        self._acted = False

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def _aim(self, envs: np.ndarray, obs: Tensor, goal: Tensor) -> None:
        self.segments.open.target[envs] = self.policy.space.target(obs, goal).cpu().numpy()[envs]

    @torch.no_grad()
    def act(self, obs: np.ndarray) -> np.ndarray:
        z, task_goal = self.policy.see(seen := self._tensor(obs))
        if (due := self.segments.open.length == 0).any():
            self._aim(due, seen, self.manager.explore(z, task_goal))
        self._acted = True
        goal = self.policy.space.goal(seen, self._tensor(self.segments.open.target))
        return self.worker.explore(z, goal).cpu().numpy()

    def observe(self, transition: Transition) -> None:
        step, segments, obs = transition, self.segments, self._tensor(transition.obs)
        self.policy.space.track(obs, self._tensor(step.next_obs))
        if self.policy.normalizer:
            self.policy.track(obs)
        self.rewards.add(step.reward)
        # The random steps have random subgoals. So has an episode that began because a resume was not exact.
        begun = segments.open.length > 0
        if (aimless := np.where(begun, step.first, not self._acted)).any():
            segments.drop_open(aimless)
            self._aim(aimless, obs, torch.empty_like(self.policy.space(obs)).uniform_(-1, 1))
        self._acted, target = False, segments.open.target
        before, after = np.hstack([step.obs, target]), np.hstack([step.next_obs, target])
        self.buffer.add(step._replace(obs=before, next_obs=after))
        segments.add(step)

    def update(self) -> Metrics:
        metrics = dict(train_extractor(self))
        self.updates.count += 1
        if self.updates.count % self.worker_every == 0:
            metrics |= self.train_worker()
        if self.updates.count % self.manager_every == 0 and len(self.segments):
            metrics |= self.train_manager()
        return metrics

    def update_extractor(self) -> Metrics:
        extractor, manager, worker = self.extractor, self.manager, self.worker
        batch = self.extractor_batch(extractor.batch_size, extractor.sequence_length)
        if not (self.realign and extractor.is_about_to_move()):
            return extractor.update(batch)
        actors = [manager.actor, manager.target_actor, worker.actor, worker.target_actor]
        readers = [*actors, manager.critics, manager.targets], [worker.critics, worker.targets]
        with readers_realigned(extractor, self.extractor_batch, readers):
            return extractor.update(batch)

    def extractor_batch(self, size: int, sequence_length: int = 0) -> Batch:
        batch = self.buffer.sample_for_extractor(size, sequence_length)
        both = torch.stack([batch.obs, batch.next_obs])[..., : self.obs_size]
        state, next_state = self.policy.split(both)[0]
        return batch._replace(obs=state, next_obs=next_state)

    def train_worker(self) -> Metrics:
        """It bootstraps past a termination, or it would seek one to be rid of its negative rewards."""
        batch, policy, space = self.buffer.sample(self.batch_size), self.policy, self.policy.space
        obs, target = batch.obs.tensor_split([self.obs_size], -1)
        next_obs = batch.next_obs[:, : self.obs_size]
        goal, next_goal = space.goal(obs, target), space.goal(next_obs, target)
        states = policy.split(torch.cat([obs, next_obs]))[0]
        with torch.no_grad():
            z, next_z = self.extractor.encode(states).chunk(2)
        z_sa = value_features(self.extractor, states[: len(obs)], batch.action)
        distance = space.distance(next_goal)
        steps = Steps(z, goal, z_sa, -distance, next_z, next_goal, self.worker_gamma)
        losses = self.worker.learn(steps, self.extractor.encode_action)
        return {"subgoal/distance": distance.mean(), **{f"loss/{name}": v for name, v in losses.items()}}

    def train_manager(self) -> Metrics:
        batch, policy, metrics = self.segments.sample(self.batch_size), self.policy, {}
        with torch.no_grad():
            (z, task_goal), (next_z, next_task_goal) = policy.see(batch.obs[:, 0]), policy.see(batch.next_obs)
            goal = stored = policy.space.goal(batch.obs[:, 0], batch.target)
            if self.correction:
                goal = self.likeliest(batch, self.candidates(batch, stored))
                metrics["subgoal/relabelled"] = (goal != stored).any(1).float().mean()
        discount = (1 - batch.terminated) * self.gamma ** (batch.length / self.horizon)
        reward = self.scaled(batch.reward)
        steps = Steps(z, task_goal, _joined(z, goal), reward, next_z, next_task_goal, discount)
        return metrics | {f"loss/manager_{name}": v for name, v in self.manager.learn(steps, _joined).items()}

    def scaled(self, segment_reward: Tensor) -> Tensor:
        if self.reward_scale != "auto":
            return self.reward_scale * segment_reward
        return segment_reward / (self.horizon * self.rewards.value or 1.0)

    def candidates(self, batch: Segment, stored: Tensor) -> Tensor:
        """The stored subgoal, the achieved change, and draws about that, along a new first axis."""
        achieved = self.policy.space.goal(batch.obs[:, 0], self.policy.space(batch.next_obs))
        draws = achieved + _CANDIDATE_SPREAD * achieved.new_empty(CANDIDATES - 2, *achieved.shape).normal_()
        return torch.cat([stored[None], achieved[None].clamp(-1, 1), draws.clamp(-1, 1)])

    def likeliest(self, batch: Segment, candidates: Tensor) -> Tensor:
        """Off-policy correction: the subgoal under which the present worker best repeats the actions."""
        space = self.policy.space
        goals = space.goal(batch.obs, space.target(batch.obs[:, 0], candidates)[:, :, None])
        z = self.policy.encode(batch.obs.flatten(0, 1)).unflatten(0, batch.obs.shape[:2])
        errors = (self.policy.worker(z.expand(len(goals), *z.shape), goals) - batch.actions).square().sum(-1)
        played = torch.arange(self.horizon, device=self.device) < batch.length[:, None]
        best = errors.where(played, 0).sum(-1).argmin(0)
        return candidates.take_along_dim(best[None, :, None], 0)[0]


def _joined(z: Tensor, goal: Tensor) -> Tensor:
    """The manager's action is none of the task's, so it passes by the extractor's action branch."""
    return torch.cat([z, goal], -1)
