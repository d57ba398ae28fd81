"""DQN (Mnih et al. 2015), with switches for the five parts of Rainbow that leave its loss as it is."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ofenet_exp.agents.feeding import train_extractor, value_features, value_parameters, with_clipped_reward
from ofenet_exp.agents.off_policy import OffPolicy, normalized_span
from ofenet_exp.agents.realign import Readers
from ofenet_exp.agents.schedules import as_argument, ramp, rate_share
from ofenet_exp.buffers.priorities import priorities_for
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.interfaces import (
    Batch,
    BatchSize,
    Extractor,
    Fraction,
    Many,
    Metrics,
    Rate,
    Settings,
    Setup,
    Several,
    Size,
    Spaces,
    Tally,
    Transition,
    Widths,
)
from ofenet_exp.nets.footprint import mlp_bytes
from ofenet_exp.nets.q_network import GreedyPolicy
from ofenet_exp.nets.targets import frozen_copy


def _of_actions(outputs: Tensor, actions: Tensor) -> Tensor:
    return outputs.take_along_dim(actions[..., None], 1)[:, 0]


def _activation_for(activation: str, noisy: bool) -> str:
    """Where all actions are worth the same, the loss is rid of a layer's noise by letting its ReLUs die."""
    return ("elu" if noisy else "relu") if activation == "auto" else activation


class DQN(OffPolicy):
    policy: GreedyPolicy
    graph_safe = True
    replayed = ("learn", "greedy")
    continuous_actions, discrete_actions = False, True
    head: Mapping[str, Any] = {}  # a subclass's `outputs` and `bounds`, for the policy

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        double: bool = False,
        dueling: bool = False,
        noisy: bool = False,
        n_step: Several = 1,
        prioritized: bool = False,
        priority_exponent: Fraction = 0.5,
        priority_correction: Fraction = 0.4,
        correction_steps: Size = 1_000_000,
        final_epsilon: Fraction = 0.05,
        epsilon_steps: Size = 100_000,
        train_every: Size = 4,
        updates: Many = 1,
        target_every: Size = 1_000,
        hidden: Widths = (256, 256),
        batch_size: BatchSize = 64,
        buffer_size: Size = 1_000_000,
        gamma: Fraction = 0.99,
        reward_scale: Rate = 1.0,
        reward_clip: Rate | None = None,
        max_grad_norm: Rate | None = 10.0,
        decay_steps: Size | None = None,
        normalize_features: bool = False,
        realign: bool = True,
        last_activation: Literal["auto", "relu", "elu"] = "auto",
    ) -> None:
        super().__init__()
        self.device, self.spaces, self.action_size = setup.device, setup.spaces, setup.spaces.action_size
        self.double_q, self.noisy, self.n_step = double, noisy, n_step
        self.priority_correction, self.correction_steps = priority_correction, correction_steps
        self.final_epsilon, self.epsilon_steps = final_epsilon, epsilon_steps
        self.steps_per_cycle, self.updates, self.target_every = train_every, updates, target_every
        self.realign = realign
        self.batch_size, self.max_grad_norm, self.decay_steps = batch_size, max_grad_norm, decay_steps
        self.gamma, self.reward_scale, self.reward_clip = gamma, reward_scale, reward_clip

        reading: dict[str, Any] = {
            "normalized": normalized_span(setup, normalize_features),
            "masked": self.spaces.masked,
            "elu": _activation_for(last_activation, noisy) == "elu",
        }
        self.policy = GreedyPolicy(
            extractor, hidden, self.action_size, dueling, noisy, **self.head, **reading
        )
        self.make_buffer(setup, buffer_size)
        self.learning_steps = Tally()
        self.priorities = priorities_for(self.buffer, priority_exponent) if prioritized else None
        self.target = frozen_copy(self.policy.network)
        # An extractor that this loss trains is part of the Q-network, and so of its target.
        self.target_extractor = frozen_copy(extractor) if extractor.trained_by_agent else None
        self.optimizer = setup.optimizer(value_parameters(self.policy.network, extractor))

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        """Settings that do nothing get one value, so that arms that differ only in them are one."""
        unused: dict[str, Any] = {"final_epsilon": 0.0, "epsilon_steps": 1} if settings["noisy"] else {}
        if not settings["prioritized"]:
            unused |= {"priority_exponent": 0.0, "priority_correction": 0.0, "correction_steps": 1}
        if activation := settings.get("last_activation"):
            return unused | {"last_activation": _activation_for(activation, settings["noisy"])}
        return unused

    @staticmethod
    def storage_bytes(settings: Settings, spaces: Spaces, steps: int) -> int:
        stored = min(settings["buffer_size"], steps)
        return ReplayBuffer.bytes_for(spaces, stored) + 8 * stored * settings["prioritized"]

    @staticmethod
    def network_bytes(settings: Settings, spaces: Spaces, features: int) -> int:
        rows, quantiles = settings["batch_size"], settings.get("quantiles", 1)
        outputs = spaces.action_size * settings.get("atoms", quantiles)
        return mlp_bytes([features, *settings["hidden"], outputs], rows) + 16 * rows * quantiles**2

    @property
    def epsilon(self) -> Tensor | float:
        return 0.0 if self.noisy else ramp(1.0, self.final_epsilon, self.buffer.count, self.epsilon_steps)

    @property
    def rate_share(self) -> Any:
        return rate_share(self.buffer.count, self.decay_steps)

    def readers(self) -> Readers:
        return [*self.policy.network.first_layers, *self.target.first_layers], ()

    def act_on_device(self, obs: Tensor) -> Tensor:
        lots = torch.rand(len(obs), 1 + self.action_size, device=self.device)
        allowed_lots = lots[:, 1:].where(self.spaces.mask_of(obs), -1) if self.spaces.masked else lots[:, 1:]
        return allowed_lots.argmax(1).where(lots[:, 0] < self.epsilon, self.policy(obs, with_noise=True))

    def act(self, obs: np.ndarray) -> np.ndarray:
        """On the host, NumPy explores more quickly."""
        if self.buffer.counts_on_device:
            return super().act(obs)
        actions = self.greedy(torch.as_tensor(obs, device=self.device)).cpu().numpy()
        epsilon = self.epsilon
        for env in range(len(actions)):
            if np.random.random() < epsilon:
                allowed = (
                    np.flatnonzero(self.spaces.mask_of(obs[env]))
                    if self.spaces.masked
                    else range(self.action_size)
                )
                actions[env] = allowed[np.random.randint(len(allowed))]
        return actions

    @torch.no_grad()
    def greedy(self, obs: Tensor) -> Tensor:
        return self.policy(obs, with_noise=True)

    def observe(self, transition: Transition) -> None:
        super().observe(with_clipped_reward(transition, self.reward_clip))
        if self.priorities:
            self.priorities.admit(len(transition.reward))

    def follow_extractor(self) -> None:
        if self.target_extractor:
            self.target_extractor.load_state_dict(self.extractor.state_dict())

    def update(self) -> Metrics:
        """Both schedules count environment steps, however many environments there are."""
        self.learning_steps.tick()
        if self.learning_steps.is_multiple_of(self.target_every):
            self.target.load_state_dict(self.policy.network.state_dict())
            self.follow_extractor()
        if not self.learning_steps.is_multiple_of(self.steps_per_cycle):
            return {}
        extractor_metrics = train_extractor(self, self.steps_per_cycle)
        losses = torch.stack([self.replay() for _ in range(self.updates)])
        return {**extractor_metrics, "loss/critic": losses.mean(), "epsilon": self.epsilon}

    def replay(self) -> Tensor:
        share = as_argument(self.rate_share, self.device)
        if not self.priorities:
            batch = self.buffer.sample(self.batch_size, gamma=self.gamma, n_step=self.n_step)
            return self.learn(batch, None, share)[0]
        correction = ramp(self.priority_correction, 1.0, self.buffer.count, self.correction_steps)
        numbers, weights = self.priorities.sample(self.buffer.own_rows(self.batch_size), correction)
        rows = torch.as_tensor(numbers, device=self.buffer.table.device)
        batch = self.buffer.batch_for(rows, self.batch_size, self.gamma, self.n_step)
        weights = torch.as_tensor(weights, device=self.device)
        if prior_rows := self.batch_size - len(rows):  # at the mean weight, so that they keep their share
            weights = torch.cat([weights, weights.mean().expand(prior_rows)])
        loss, errors = self.learn(batch, weights, share)
        self.priorities.revise(numbers, errors[: len(rows)])
        return loss

    def learn(self, batch: Batch, weights: Tensor | None = None, share: Any = None) -> tuple[Tensor, Tensor]:
        """The loss, and each transition's error. `share` is that of the rate."""
        network = self.policy.network
        with torch.no_grad():
            next_z = (self.target_extractor or self.extractor).encode(batch.next_obs)
            next_outputs = chooser = self.target(next_z)
            if self.double_q:
                chooser = network(self.extractor.encode(batch.next_obs) if self.target_extractor else next_z)
            following = _of_actions(next_outputs, self.policy.best(chooser, batch.next_obs)[:, None])
        taken = _of_actions(network(value_features(self.extractor, batch.obs)), batch.action.long())
        reward, discount = self.reward_scale * batch.reward[:, None], batch.discount[:, None]
        losses, errors = self.losses(taken, reward, discount, following)
        loss = (losses if weights is None else weights * losses).mean()
        self.optimizer.minimize(loss, self.max_grad_norm, 1.0 if share is None else share)
        return loss.detach(), errors.detach()

    def losses(
        self, taken: Tensor, reward: Tensor, discount: Tensor, following: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each transition's loss and error, from the outputs for its action and for the best next one."""
        target = reward + discount * following
        return F.huber_loss(taken, target, reduction="none")[:, 0], (taken.detach() - target).abs()[:, 0]
