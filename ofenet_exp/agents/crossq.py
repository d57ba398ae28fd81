"""CrossQ (Bhatt et al. 2024): SAC with no target network. Both ends of a step are normalised together."""

from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from annotated_types import Ge, Lt
from torch import Tensor, nn

from ofenet_exp.agents.off_policy import OffPolicy, normalized_span
from ofenet_exp.agents.shared import train_extractor, value_features, value_parameters
from ofenet_exp.interfaces import (
    Batch,
    BatchSize,
    Extractor,
    Fraction,
    Metrics,
    Rate,
    Settings,
    Setup,
    Several,
    Size,
    Spaces,
    Tally,
    Widths,
)
from ofenet_exp.modes import in_mode
from ofenet_exp.nets.footprint import mlp_bytes
from ofenet_exp.nets.renorm import RenormedPolicy, renormed_mlp


class CrossQ(OffPolicy):
    """Its networks are in eval mode, except for the pass in which each learns."""

    policy: RenormedPolicy
    graph_safe = True

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        hidden: Widths = (256, 256),
        critic_hidden: Widths = (2048, 2048),
        policy_delay: Size = 3,
        beta1: Annotated[float, Ge(0), Lt(1)] = 0.5,
        batch_size: Annotated[BatchSize, Ge(2)] = 256,
        buffer_size: Size = 1_000_000,
        gamma: Fraction = 0.99,
        n_step: Several = 1,
        reward_scale: Rate = 1.0,
        alpha: Rate = 1.0,
        alpha_loss: Literal["alpha", "log_alpha"] = "alpha",
        target_entropy: float | Literal["auto"] = "auto",
        normalize_features: bool = False,
        reset_every: Size | None = None,
        recency: Size | None = None,
    ) -> None:
        super().__init__()
        self.steps_between_resets, self._recency = reset_every, recency
        self.device, self.action_size = setup.device, setup.spaces.action_size
        self.steps_per_cycle, self.batch_size, self.n_step = policy_delay, batch_size, n_step
        self.gamma, self.reward_scale, self.alpha_loss = gamma, reward_scale, alpha_loss
        self.target_entropy = -float(self.action_size) if target_entropy == "auto" else target_entropy

        self.updates = Tally()
        normalized = normalized_span(setup, normalize_features)
        self.policy = RenormedPolicy(extractor, hidden, self.action_size, normalized)
        self.make_buffer(setup, buffer_size)
        self.critics = nn.ModuleList(
            renormed_mlp(extractor.state_action_size, critic_hidden, 1) for _ in range(2)
        )
        self.log_alpha = nn.Parameter(torch.tensor(alpha).log())
        self.actor_optimizer = setup.optimizer(self.policy.actor.parameters(), beta1=beta1)
        self.critic_optimizer = setup.optimizer(value_parameters(self.critics, extractor), beta1=beta1)
        self.alpha_optimizer = setup.optimizer([self.log_alpha], decay=False)

    @staticmethod
    def network_bytes(settings: Settings, spaces: Spaces, features: int) -> int:
        rows, inputs = settings["batch_size"], features + spaces.action_size
        critic = mlp_bytes([inputs, *settings["critic_hidden"]], 4 * rows)  # both ends, and the norms
        return 2 * critic + mlp_bytes([inputs, *settings["hidden"]], 2 * rows)

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        return {"target_entropy": -float(spaces.action_size)} if settings["target_entropy"] == "auto" else {}

    def draw_action(self, z: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy.actor(z, torch.randn(len(z), self.action_size, device=self.device))

    def values(self, z_sa: Tensor) -> Tensor:
        return torch.stack([critic(z_sa).squeeze(1) for critic in self.critics])

    def act_on_device(self, obs: Tensor) -> Tensor:
        return self.draw_action(self.policy.encode(obs))[0]

    def update(self) -> Metrics:
        metrics = {**train_extractor(self), "alpha": (alpha := self.log_alpha.detach().exp())}
        batch = self.buffer.sample(
            self.batch_size, gamma=self.gamma, n_step=self.n_step, recency=self._recency
        )
        metrics["loss/critic"] = self.fit_critics(batch, alpha)
        self.updates.tick()
        if self.updates.is_multiple_of(self.steps_per_cycle):
            metrics["loss/actor"], metrics["entropy"] = self.fit_actor(batch.obs, alpha)
            factor = self.log_alpha.exp() if self.alpha_loss == "alpha" else self.log_alpha
            self.alpha_optimizer.minimize(factor * (metrics["entropy"] - self.target_entropy))
        return metrics

    def fit_critics(self, batch: Batch, alpha: Tensor) -> Tensor | float:
        with torch.no_grad():
            next_z = self.extractor.encode(batch.next_obs)
            next_action, next_log_prob = self.draw_action(next_z)
            next_z_sa = self.extractor.encode_action(next_z, next_action)
        z_sa = value_features(self.extractor, batch.obs, batch.action)
        with in_mode(self.critics, training=True):
            values, next_values = self.values(torch.cat([z_sa, next_z_sa])).chunk(2, dim=1)
        next_value = next_values.detach().amin(0) - alpha * next_log_prob
        target = self.reward_scale * batch.reward + batch.discount * next_value
        loss = F.mse_loss(values, target.expand_as(values))  # half the sum of the two critics' errors
        self.critic_optimizer.minimize(loss)
        return loss.detach()

    def fit_actor(self, obs: Tensor, alpha: Tensor) -> tuple[Tensor | float, Tensor | float]:
        """Its loss and its entropy."""
        with torch.no_grad():
            z = self.extractor.encode(obs)
        with in_mode(self.policy.actor, training=True):
            action, log_prob = self.draw_action(z)
        loss = (alpha * log_prob - self.values(self.extractor.encode_action(z, action)).amin(0)).mean()
        self.actor_optimizer.minimize(loss)
        return loss.detach(), -log_prob.detach().mean()
