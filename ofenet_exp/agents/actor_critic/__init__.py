"""The one update of REDQ, SAC, DroQ, CrossQ, XQC, SimbaV2, FlashSAC, TD3 and DDPG, made from parts."""

import math
from abc import abstractmethod
from types import MappingProxyType
from typing import Annotated, Any, Literal

import numpy as np
import torch
from annotated_types import Ge, Gt, Lt
from torch import Tensor

from ofenet_exp.agents.actor_critic import rules
from ofenet_exp.agents.actor_critic.decay import Decay
from ofenet_exp.agents.actor_critic.state_value import StateValue
from ofenet_exp.agents.feeding import train_extractor, value_parameters
from ofenet_exp.agents.off_policy import OffPolicy, normalized_span
from ofenet_exp.agents.realign import Readers
from ofenet_exp.interfaces import (
    Batch,
    BatchSize,
    Extractor,
    Fraction,
    Metrics,
    Rate,
    Setup,
    Several,
    Size,
    Tally,
    Transition,
    Widths,
)
from ofenet_exp.interfaces.modes import in_mode
from ofenet_exp.nets.choices import HEADS, NETWORKS, Options, PartName, build_network
from ofenet_exp.nets.ensemble import CriticEnsemble, Ensemble, Lesson, Members
from ofenet_exp.nets.projection import Projection, project_weights
from ofenet_exp.nets.return_scale import ReturnScale
from ofenet_exp.nets.row_wise import is_row_wise
from ofenet_exp.nets.targets import frozen_copy

BelowOne = Annotated[float, Ge(0), Lt(1)]
Target = Literal["copy", "joint", "both", "value"]
# On a CPU, the batches of several updates are encoded at once only up to about this many numbers.
_CACHED_FLOATS = 200_000


class ActorCritic(OffPolicy):
    """A subclass supplies the actor: its policy, its next actions, and its update."""

    policy: Any
    parts = MappingProxyType({"actor": NETWORKS, "critic": NETWORKS, "head": HEADS})
    actor_first = targets_wait_for_actor = False
    actor_statistics = "own"
    replayed, replayed_by = ("learn", "act_on_device"), "critic_updates"
    check, resolve = staticmethod(rules.check), staticmethod(rules.resolve)
    network_bytes = staticmethod(rules.network_bytes)
    older_parts = MappingProxyType({"critic_updates": "updates"})

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        actor: PartName = "mlp",
        actor_options: Options = None,
        critic: PartName = "mlp",
        critic_options: Options = None,
        head: PartName = "scalar",
        head_options: Options = None,
        hidden: Widths = (256, 256),
        critic_hidden: Widths | None = None,
        dropout: BelowOne = 0.0,
        layer_norm: bool = False,
        n_critics: Several = 2,
        n_target_critics: Size | None = None,
        target: Target = "copy",
        target_value: Literal["min", "mean"] = "min",
        actor_value: Literal["mean", "min", "first"] = "min",
        utd: Several = 1,
        policy_delay: Size | None = None,
        batch_size: BatchSize = 256,
        buffer_size: Size = 1_000_000,
        recency: Size | None = None,
        gamma: Fraction = 0.99,
        tau: Annotated[Fraction, Gt(0)] = 0.005,
        n_step: Several = 1,
        reward_scale: Rate = 1.0,
        normalize_rewards: Literal["auto", "none", "spread", "bounded"] = "auto",
        normalize_features: bool = False,
        realign: bool = True,
        project: Projection = "none",
        reset_every: Size | None = None,
        beta1: BelowOne | None = None,
        decay_steps: Size | None = None,
        decay: Literal["linear", "cosine"] = "linear",
        final_lr_share: Fraction = 0.02,
    ) -> None:
        super().__init__()
        self.device, self.action_size = setup.device, setup.spaces.action_size
        self.n_critics, self.n_target_critics = n_critics, n_target_critics or n_critics
        self.joint_batch = target in ("joint", "both")
        self.target_value, self.actor_value = target_value, actor_value
        self.utd, self.policy_delay, self.batch_size = utd, policy_delay or utd, batch_size
        self.gamma, self.tau, self.n_step, self.reward_scale = gamma, tau, n_step, reward_scale
        self.recency, self.realign, self.weight_projection = recency, realign, project
        self.steps_between_resets, self.steps_per_cycle = reset_every, math.lcm(utd, self.policy_delay) // utd
        self._critic = critic, critic_options, critic_hidden or hidden, dropout, layer_norm

        self.critic_updates = Tally()
        self.lr_decay = Decay(decay_steps * utd, decay, final_lr_share) if decay_steps else None
        span = normalized_span(setup, normalize_features)
        self.policy = self.make_policy(extractor, hidden, self.action_size, span, actor, actor_options)
        project_weights(self.policy.actor, project)
        self.make_buffer(setup, buffer_size)
        self.value_head = HEADS.named(head)(**head_options or {})
        scaling = rules.reward_scaling(normalize_rewards, head)
        bound = getattr(self.value_head, "bound", rules.USUAL_BOUND) if scaling == "bounded" else None
        self.return_scale = None if scaling == "none" else ReturnScale(setup.num_envs, gamma, bound)
        self.critics = self.make_critics()
        self.critics.row_wise = is_row_wise(self.critics)
        if isinstance(self.critics, Members):
            self.critics.graphed = setup.graphed
        self.targets: Any = frozen_copy(self.critics) if target in ("copy", "both") else None
        sizes = extractor.state_size, critic_hidden or hidden
        self.state_value = StateValue(setup, *sizes, beta1) if target == "value" else None
        self.actor_optimizer = setup.optimizer(self.policy.actor.parameters(), beta1=beta1)
        trained = [*value_parameters(self.critics, extractor), *self.value_head.parameters()]
        self.critic_optimizer = setup.optimizer(trained, beta1=beta1)

    @abstractmethod
    def make_policy(self, *arguments: Any) -> Any: ...

    @abstractmethod
    def next_action(self, next_z: Tensor) -> tuple[Tensor, Tensor | None]:
        """For the target, with any cost that is taken from its value."""

    @abstractmethod
    def fit_actor(self, z: Tensor, next_z: Tensor) -> Metrics: ...

    def make_critics(self) -> Ensemble:
        """New ones, on the CPU."""
        name, options, hidden, dropout, layer_norm = self._critic
        inputs, outputs, count = self.extractor.state_action_size, self.value_head.outputs, self.n_critics
        if name == "mlp":
            critics: Ensemble = CriticEnsemble(count, inputs, hidden, dropout, layer_norm, outputs)
        else:
            critics = Members(build_network(name, options, inputs, hidden, outputs) for _ in range(count))
        project_weights(critics, self.weight_projection)
        return critics

    def sample(self, size: int) -> Batch:
        return self.buffer.sample(size, gamma=self.gamma, n_step=self.n_step, recency=self.recency)

    def scaled(self, reward: Tensor) -> Tensor:
        reward = self.return_scale(reward) if self.return_scale else reward
        return reward if self.reward_scale == 1 else self.reward_scale * reward

    def next_value(self, values: Tensor) -> Tensor:
        """What the target makes of the next step's values, which are [critics, batch]."""
        return values.amin(0) if self.target_value == "min" else values.mean(0)

    def judged(self, z: Tensor, action: Tensor) -> Tensor:
        """The values that the actor maximises. Their gradient passes the extractor's action branch."""
        judges = slice(1) if self.actor_value == "first" else None
        values = self.value_head.value(self.critics(self.extractor.encode_action(z, action), judges))
        return values.amin(0) if self.actor_value == "min" else values.mean(0)

    def after_step(self) -> None:
        """Follows the updates of each environment step."""

    def readers(self) -> Readers:
        of_states = [self.policy.actor, *(self.state_value.children() if self.state_value else ())]
        return of_states, [each for each in (self.critics, self.targets) if each is not None]

    def observe(self, transition: Transition) -> None:
        super().observe(transition)
        if self.return_scale:
            self.return_scale.observe(transition)

    @property
    def measures_returns(self) -> bool:
        return self.return_scale is not None

    def allow_for_rewards(self, reward: np.ndarray, terminated: np.ndarray, last: np.ndarray) -> None:
        if self.return_scale:
            self.return_scale.allow_for(reward, last)

    def noise(self, *shape: int) -> Tensor:
        return torch.randn(*shape, self.action_size, device=self.device)

    def subsets(self, count: int) -> Any:
        """For each update, the critics that make its target; None for all."""
        if self.n_target_critics == self.n_critics:
            return [None] * count
        return torch.rand(count, self.n_critics, device=self.device).argsort()[:, : self.n_target_critics]

    def update(self) -> Metrics:
        """The metrics are those of the last update of each kind."""
        metrics, together = dict(train_extractor(self)), self.updates_together()
        for _ in range(self.utd // together):
            metrics |= self.learn(self.sample(together * self.batch_size))
        self.after_step()
        return metrics

    def updates_together(self) -> int:
        """How many can have their batches encoded at once, since the actor and the features stand still."""
        most = math.gcd(self.utd, self.policy_delay)
        if most == 1 or self.actor_first or self.state_value or self.extractor.trained_by_agent:
            return 1
        floats = self.batch_size * (self.extractor.state_action_size + self._critic[2][0])
        fitting = max(1, _CACHED_FLOATS // floats) if self.device.type == "cpu" else most
        return max(count for count in range(1, min(most, fitting) + 1) if most % count == 0)

    def learn(self, batch: Batch) -> Metrics:
        """An update of the critics for every `batch_size` rows, and the actor's if it is due."""
        extractor, by_values = self.extractor, self.extractor.trained_by_agent
        with torch.no_grad():
            both_z = extractor.encode(batch.next_obs if by_values else torch.cat([batch.obs, batch.next_obs]))
        z, next_z = (None, both_z) if by_values else both_z.chunk(2)
        metrics = self._actors_turn(batch, z, next_z) if self.actor_first else {}
        if self.state_value:
            metrics |= self._fit_by_state_value(self.state_value, batch, z, next_z)
        else:
            metrics["loss/critic"] = self._fit_by_next_actions(batch, both_z, next_z)
        return metrics if self.actor_first else metrics | self._actors_turn(batch, z, next_z)

    def _fit_by_next_actions(self, batch: Batch, both_z: Tensor, next_z: Tensor) -> Tensor:
        extractor, size, by_values = self.extractor, self.batch_size, self.extractor.trained_by_agent
        with torch.no_grad():
            next_action, cost = self.next_action(next_z)
            actions = next_action if by_values else torch.cat([batch.action, next_action])
            both_z_sa, reward = extractor.encode_action(both_z, actions), self.scaled(batch.reward)
            reward = reward if cost is None else reward - batch.discount * cost
        z_sa, next_z_sa = (None, both_z_sa) if by_values else both_z_sa.chunk(2)
        z_sa = extractor.encode_to_learn(batch.obs, batch.action) if z_sa is None else z_sa
        count, whole = len(reward) // size, (z_sa, next_z_sa, reward, batch.discount)
        pieces = (part.split(size) if count > 1 else [part] for part in whole)
        for steps in zip(*pieces, self.subsets(count), strict=True):
            self.critic_updates.tick()
            loss = self.fit_critics(*steps)
        return loss

    def _fit_by_state_value(
        self, state_value: StateValue, batch: Batch, z: Tensor | None, next_z: Tensor
    ) -> Metrics:
        """The critics learn from the value network's target, and the value network from the critics."""
        self.critic_updates.tick()
        extractor, lesson = self.extractor, self._lesson(None)
        with torch.no_grad():
            target = self.scaled(batch.reward) + batch.discount * state_value(next_z)
            z_sa = None if z is None else extractor.encode_action(z, batch.action)
        z_sa = extractor.encode_to_learn(batch.obs, batch.action) if z_sa is None else z_sa
        loss = self.critics.fit(z_sa, target, lesson)
        with torch.no_grad():
            z = extractor.encode(batch.obs) if z is None else z
            action, cost = self.next_action(z)
            value = self.next_value(self.critics(extractor.encode_action(z, action), self.subsets(1)[0]))
        value = value if cost is None else value - cost
        return {"loss/critic": loss, "loss/value": state_value.fit(z, value, lesson)}

    def _lesson(self, followers: Ensemble | None) -> Lesson:
        share = self.lr_decay.tick() if self.lr_decay else 1.0
        return Lesson(
            self.value_head, self.critic_optimizer, share, self.weight_projection, followers, self.tau
        )

    def fit_critics(
        self, z_sa: Tensor, next_z_sa: Tensor, reward: Tensor, discount: Tensor, subset: Tensor | None
    ) -> Tensor:
        """The mean loss. `reward` has any cost of the next action in it."""
        follows = not self.targets_wait_for_actor or self.critic_updates.is_multiple_of(self.policy_delay)
        head, critics, lesson = self.value_head, self.critics, self._lesson(self.targets if follows else None)

        def target_from(next_outputs: Tensor) -> Tensor:
            return head.target(next_outputs, self.next_value(head.value(next_outputs)), reward, discount)

        if not self.joint_batch:
            with torch.no_grad():
                target = target_from(self.targets(next_z_sa, subset))
            return critics.fit(z_sa, target, lesson)

        outputs, next_outputs = self._joint_pass(z_sa, next_z_sa)
        with torch.no_grad():
            target = target_from(next_outputs if subset is None else next_outputs[subset])
        lesson.take(critics, loss := head.loss(outputs, target).mean())
        return loss.detach()

    def _joint_pass(self, z_sa: Tensor, next_z_sa: Tensor) -> tuple[Tensor, Tensor]:
        """Both ends of the step are normalised together, where the critics read a batch's statistics."""
        critics, targets = self.critics, self.targets
        if critics.row_wise:
            with torch.no_grad():
                next_outputs = (critics if targets is None else targets)(next_z_sa)
            with in_mode(critics, training=True):
                return critics(z_sa), next_outputs
        both = torch.cat([z_sa, next_z_sa])
        with in_mode(critics, training=True):
            outputs, next_outputs = critics(both).chunk(2, 1)
        if targets is not None:
            with torch.no_grad(), in_mode(targets, training=True):
                next_outputs = targets(both).chunk(2, 1)[1]
        return outputs, next_outputs

    def _actors_turn(self, batch: Batch, z: Tensor | None, next_z: Tensor) -> dict[str, Tensor | float]:
        """On the last update's batch."""
        last, is_due = slice(-self.batch_size, None), self.critic_updates.is_multiple_of(self.policy_delay)
        if not (is_due or self.actor_statistics == "every_update"):
            return {}
        with torch.no_grad():
            z = self.extractor.encode(batch.obs) if z is None else z[last]
        if is_due:
            return dict(self.fit_actor(z, next_z[last]))
        with torch.no_grad(), in_mode(self.policy.actor, training=True):
            self.policy.actor.net(z)
        return {}

    def step_actor(self, loss: Tensor, lr_share: float = 1.0) -> None:
        self.actor_optimizer.minimize(loss, lr_share=lr_share * self.actors_share())
        project_weights(self.policy.actor, self.weight_projection)

    def actors_share(self) -> Any:
        """Of the rate. A schedule counts the steps of its own optimiser."""
        return self.lr_decay.share(self.policy_delay) if self.lr_decay else 1.0
