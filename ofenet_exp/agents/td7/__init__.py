"""TD7 (Fujimoto et al. 2023): TD3 on SALE's embeddings, with clipped values, LAP and policy checkpoints."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofenet_exp.agents.feeding import train_extractor, value_features, value_parameters
from ofenet_exp.agents.off_policy import OffPolicy, normalized_span
from ofenet_exp.agents.td7.assessment import Assessment
from ofenet_exp.buffers.priorities import priorities_for
from ofenet_exp.interfaces import (
    Batch,
    BatchSize,
    Extractor,
    Fraction,
    Metrics,
    NotNegative,
    Play,
    Policy,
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
from ofenet_exp.nets.embedded import BesideEmbedding, EmbeddedPolicy
from ofenet_exp.nets.ensemble import Members
from ofenet_exp.nets.footprint import mlp_bytes
from ofenet_exp.nets.targets import follow, frozen_copy

_LEAST_SLOPE = 0.1


class _TanhThatLetsGo(torch.autograd.Function):
    """A gradient that leads away from a bound passes at `least_slope` or more, so no action sticks there."""

    @staticmethod
    def forward(context: Any, output: Tensor, least_slope: float) -> Tensor:
        context.save_for_backward(action := output.tanh())
        context.least_slope = least_slope
        return action

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (action,) = context.saved_tensors
        return gradient * (1 - action.square()).maximum(context.least_slope * (gradient * action > 0)), None


class TD7(OffPolicy):
    policy: EmbeddedPolicy
    extremes: Tensor  # the lowest and the highest target so far
    bounds: Tensor  # the same, as of the last copy
    graph_safe = True
    replayed, replayed_by = ("learn",), "updates"

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        policy_delay: Size = 2,
        target_every: Size = 250,
        target_noise: NotNegative = 0.2,
        target_noise_clip: Rate = 0.5,
        exploration_noise: NotNegative = 0.1,
        priority_exponent: Fraction = 0.4,
        checkpoints: bool = True,
        assessment_episodes: Several = 20,
        long_assessments_after: Size = 750_000,
        hidden: Widths = (256, 256),
        batch_size: BatchSize = 256,
        buffer_size: Size = 1_000_000,
        gamma: Fraction = 0.99,
        reward_scale: Rate = 1.0,
        normalize_features: bool = False,
        least_slope: Fraction | Literal["auto"] = "auto",
    ) -> None:
        super().__init__()
        self.device, self.action_size = setup.device, setup.spaces.action_size
        self.steps_per_cycle, self.target_every, self.batch_size = policy_delay, target_every, batch_size
        self.target_noise, self.target_noise_clip = target_noise, target_noise_clip
        self.exploration_noise, self.gamma, self.reward_scale = exploration_noise, gamma, reward_scale
        usual_slope = 0.0 if extractor.holds_still else _LEAST_SLOPE
        self.least_slope = usual_slope if least_slope == "auto" else least_slope

        self.updates = Tally()
        normalized = normalized_span(setup, normalize_features)
        self.policy = EmbeddedPolicy(extractor, hidden, self.action_size, normalized)
        self.make_buffer(setup, buffer_size)
        self.priorities = priorities_for(self.buffer, priority_exponent)
        sizes = extractor.state_action_size, extractor.embedding_sizes[1]
        self.critics = Members(BesideEmbedding(*sizes, hidden, 1, nn.ELU) for _ in range(2))
        self.target_actor, self.targets = frozen_copy(self.policy.actor), frozen_copy(self.critics)
        # The targets keep reading the embedding on which they were trained.
        self.target_encoder: Any = (
            frozen_copy(extractor.get_submodule("fixed_encoder")) if any(extractor.embedding_sizes) else None
        )
        self.register_buffer("extremes", torch.tensor([1e30, -1e30]))
        self.register_buffer("bounds", torch.zeros(2))
        schedule = assessment_episodes, long_assessments_after
        self.assessment = Assessment(self.policy, *schedule, setup.graphed) if checkpoints else None
        self.actor_optimizer = setup.optimizer(self.policy.actor.parameters())
        self.critic_optimizer = setup.optimizer(value_parameters(self.critics, extractor))

    @staticmethod
    def network_bytes(settings: Settings, spaces: Spaces, features: int) -> int:
        hidden = settings["hidden"]
        return 3 * mlp_bytes([features + spaces.action_size + hidden[0], *hidden], settings["batch_size"])

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        unused = {"assessment_episodes": 20, "long_assessments_after": 750_000}
        return {} if settings["checkpoints"] else unused

    @classmethod
    def resolve_pairing(cls, settings: Settings, extractor: type[Extractor], its_settings: Settings) -> dict:
        """With SALE it is the paper's agent."""
        usual_slope = 0.0 if extractor.holds_still else _LEAST_SLOPE
        return {"least_slope": usual_slope} if settings.get("least_slope") == "auto" else {}

    def follow_extractor(self) -> None:
        for policy in self.assessment.children() if self.assessment else ():
            policy.load_state_dict(self.policy.state_dict())
        if self.target_encoder:
            follow(self.target_encoder, self.extractor.get_submodule("fixed_encoder"), 1.0)

    def policy_to_evaluate(self) -> Policy:
        return self.assessment.kept if self.assessment and not self.assessment.has_lapsed else self.policy

    def diagnose(self, play: Play) -> Metrics:
        if not (assessment := self.assessment):
            return {}
        return {"checkpoint/age": 0 if assessment.has_lapsed else assessment.updates - assessment.kept_at}

    def act_on_device(self, obs: Tensor) -> Tensor:
        action = self.assessment.act(obs) if self.assessment else self.policy(obs)
        return action.add(torch.randn_like(action), alpha=self.exploration_noise).clamp(-1, 1)

    def observe(self, transition: Transition) -> None:
        super().observe(transition)
        self.priorities.admit(len(transition.reward))
        if self.assessment:
            self.assessment.observe(transition, self.policy)

    def update(self) -> Metrics:
        self.updates.tick()
        numbers = self.priorities.sample(self.buffer.own_rows(self.batch_size), correction=0)[0]
        rows = torch.as_tensor(numbers, device=self.buffer.table.device)
        batch = self.buffer.batch_for(rows, self.batch_size, self.gamma)
        metrics = self.learn(batch)
        self.priorities.revise(numbers, metrics.pop("errors")[: len(rows)])
        if self.updates.is_multiple_of(self.target_every):
            self.renew_targets()
        if self.assessment:
            self.assessment.updates += 1
        if self.target_encoder and self.buffer.hindsight:  # an extractor learns from true transitions
            batch = self.extractor_batch()
        # Last, so that the targets get SALE's fixed encoder before it takes the live one's weights.
        return metrics | dict(self.extractor.update(batch) if self.target_encoder else train_extractor(self))

    def learn(self, batch: Batch) -> dict[str, Tensor]:
        """The losses, and the `errors` for the priorities."""
        with torch.no_grad():
            z = None if self.extractor.trained_by_agent else self.extractor.encode(batch.obs)
        loss, errors = self.fit_critics(batch, z)
        results = {"loss/critic": loss, "errors": errors.clamp(min=1)}
        if self.updates.is_multiple_of(self.steps_per_cycle):
            results["loss/actor"] = self.fit_actor(batch.obs, z)
        return results

    def smoothing(self, batch: Batch) -> Tensor:
        limit = self.target_noise_clip
        return (self.target_noise * torch.randn_like(batch.action)).clamp(-limit, limit)

    def target_for(self, batch: Batch, next_value: Tensor) -> Tensor:
        """It also widens `extremes`."""
        target = self.reward_scale * batch.reward + batch.discount * next_value.clamp(*self.bounds)
        self.extremes[0].clamp_(max=target.min())
        self.extremes[1].clamp_(min=target.max())
        return target

    def fit_critics(self, batch: Batch, z: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The loss, and each transition's larger error. `z` is given if it is known."""
        with torch.no_grad():
            encoder = self.target_encoder or self.extractor
            next_z = encoder.encode(batch.next_obs)
            next_action = (self.target_actor(next_z).tanh() + self.smoothing(batch)).clamp(-1, 1)
            next_value = self.targets(encoder.encode_action(next_z, next_action)).amin(0)
            target = self.target_for(batch, next_value)
            z_sa = None if z is None else self.extractor.encode_action(z, batch.action)
        z_sa = value_features(self.extractor, batch.obs, batch.action) if z_sa is None else z_sa
        values = self.critics(z_sa)
        losses = F.huber_loss(values, target.expand_as(values), reduction="none").mean(1)
        self.critic_optimizer.minimize(losses.sum())
        return losses.detach().mean(), (values.detach() - target).abs().amax(0)

    def fit_actor(self, obs: Tensor, z: Tensor | None = None) -> Tensor:
        with torch.no_grad():
            z = self.extractor.encode(obs) if z is None else z
        action = _TanhThatLetsGo.apply(self.policy.actor(z), self.least_slope)
        values = self.critics(self.extractor.encode_action(z, action))
        self.actor_optimizer.minimize(-values.mean())
        return -values.detach().mean()

    def renew_targets(self) -> None:
        follow(self.target_actor, self.policy.actor, 1.0)
        follow(self.targets, self.critics, 1.0)
        if self.target_encoder:
            follow(self.target_encoder, self.extractor.get_submodule("fixed_encoder"), 1.0)
        self.bounds.copy_(self.extremes)
        self.priorities.forget_old_highest()
