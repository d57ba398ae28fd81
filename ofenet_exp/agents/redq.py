"""REDQ (Chen et al. 2021). SAC and DroQ are the same algorithm with other settings."""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from annotated_types import Ge, Gt, Le, Lt
from torch import Tensor, nn

from ofenet_exp.agents.off_policy import OffPolicy, normalized_span
from ofenet_exp.agents.q_bias import normalised_q_bias
from ofenet_exp.agents.realign import Readers
from ofenet_exp.agents.shared import value_parameters
from ofenet_exp.interfaces import (
    Batch,
    BatchSize,
    Count,
    Extractor,
    Fraction,
    Metrics,
    Play,
    Rate,
    Settings,
    Setup,
    Several,
    Size,
    Spaces,
    Widths,
)
from ofenet_exp.nets.ensemble import CriticEnsemble
from ofenet_exp.nets.footprint import mlp_bytes
from ofenet_exp.nets.gaussian import SquashedGaussianPolicy
from ofenet_exp.nets.targets import follow, frozen_copy

_ACTOR_VALUES: dict[str, Any] = {"mean": torch.mean, "min": torch.amin, "first": lambda values, _: values[0]}


class Draws(NamedTuple):
    """What one environment step's updates sample, with G updates of B transitions."""

    extractor_batches: list[Batch]
    batches: Batch  # [G, B, ...]
    next_noise: Tensor  # [G, B, actions]
    subsets: Tensor  # [G, M]
    actor_noise: Tensor  # [B, actions]


class Encoded(NamedTuple):
    z_sa: Tensor  # [G, B, features]
    next_z_sa: Tensor
    next_log_prob: Tensor  # [G, B]
    last_z: Tensor  # of the last batch, which the actor uses again


class REDQ(OffPolicy):
    policy: SquashedGaussianPolicy
    graph_safe = True

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        n_critics: Several = 10,
        n_target_critics: Size = 2,
        utd: Several = 20,
        actor_value: Literal["mean", "min", "first"] = "mean",
        hidden: Widths = (256, 256),
        dropout: Annotated[float, Ge(0), Lt(1)] = 0.0,
        layer_norm: bool = False,
        batch_size: BatchSize = 256,
        buffer_size: Size = 1_000_000,
        gamma: Fraction = 0.99,
        tau: Annotated[Fraction, Gt(0)] = 0.005,
        n_step: Several = 1,
        reward_scale: Rate = 1.0,
        alpha: Rate = 1.0,
        learn_alpha: bool = True,
        alpha_lr: Rate = 3e-4,
        target_entropy: float | Literal["auto"] = "auto",
        q_bias_episodes: Annotated[Count, Le(100_000)] = 0,
        normalize_features: bool = False,
        realign: bool = True,
        reset_every: Size | None = None,
        recency: Size | None = None,
    ) -> None:
        super().__init__()
        self.steps_between_resets, self._recency = reset_every, recency
        self.device, self.action_size = setup.device, setup.spaces.action_size
        self.n_critics, self.n_target_critics, self.utd = n_critics, n_target_critics, utd
        self.actor_value, self.batch_size, self.n_step = actor_value, batch_size, n_step
        self.gamma, self.tau, self.reward_scale = gamma, tau, reward_scale
        self.learn_alpha, self.realign = learn_alpha, realign
        self.q_bias_episodes = self.diagnosis_episodes = q_bias_episodes
        self.target_entropy = -float(self.action_size) if target_entropy == "auto" else target_entropy
        self._everyone = torch.arange(n_critics, device=self.device).expand(utd, -1)

        normalized = normalized_span(setup, normalize_features)
        self.policy = SquashedGaussianPolicy(extractor, hidden, self.action_size, normalized)
        self.make_buffer(setup, buffer_size)
        self.critics = CriticEnsemble(n_critics, extractor.state_action_size, hidden, dropout, layer_norm)
        self.targets = frozen_copy(self.critics)
        self.log_alpha = nn.Parameter(torch.tensor(alpha).log())
        self.actor_optimizer = setup.optimizer(self.policy.actor.parameters())
        self.critic_optimizer = setup.optimizer(value_parameters(self.critics, extractor))
        self.alpha_optimizer = setup.optimizer([self.log_alpha], alpha_lr, decay=False)

    @staticmethod
    def check(settings: Settings, spaces: Spaces) -> dict[str, str]:
        if settings["n_target_critics"] <= settings["n_critics"]:
            return {}
        return {
            "n_target_critics": f"M cannot exceed N, and agent.n_critics={settings['n_critics']}. "
            "Lower agent.n_target_critics or raise agent.n_critics."
        }

    @staticmethod
    def network_bytes(settings: Settings, spaces: Spaces, features: int) -> int:
        widths, rows = [features + spaces.action_size, *settings["hidden"]], settings["batch_size"]
        encoded = 4 * settings["utd"] * rows * 2 * sum(widths)  # all of a step's batches at once
        return (settings["n_critics"] + 1) * mlp_bytes(widths, rows) + encoded

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        auto = {"target_entropy": -float(spaces.action_size)}
        if not settings["learn_alpha"]:  # these then do nothing, so arms that differ in them are one
            return {**auto, "alpha_lr": 3e-4}
        return auto if settings["target_entropy"] == "auto" else {}

    def readers(self) -> Readers:
        return [self.policy.actor], [self.critics, self.targets]

    def act_on_device(self, obs: Tensor) -> Tensor:
        return self.policy.actor(self.policy.encode(obs), self.noise(len(obs)))[0]

    def update(self) -> Metrics:
        return self.learn(self.draw())

    def noise(self, *shape: int) -> Tensor:
        return torch.randn(*shape, self.action_size, device=self.device)

    def subsets(self) -> Tensor:
        if self.n_target_critics == self.n_critics:
            return self._everyone
        return torch.rand(self.utd, self.n_critics, device=self.device).argsort()[:, : self.n_target_critics]

    def draw(self) -> Draws:
        return Draws(
            [self.extractor_batch() for _ in range(self.extractor.updates_per_step)],
            self.buffer.sample(
                self.utd, self.batch_size, gamma=self.gamma, n_step=self.n_step, recency=self._recency
            ),
            self.noise(self.utd, self.batch_size),
            self.subsets(),
            self.noise(self.batch_size),
        )

    def encode_batches(self, draws: Draws) -> Encoded:
        """All G at once, by the actor and the extractor as they stand at the step's start."""
        extractor, batches = self.extractor, draws.batches
        both_z = extractor.encode(torch.cat([batches.obs, batches.next_obs]).flatten(0, 1))
        z, next_z = both_z.chunk(2)
        next_action, next_log_prob = self.policy.actor(next_z, draws.next_noise.flatten(0, 1))
        both_z_sa = extractor.encode_action(both_z, torch.cat([batches.action.flatten(0, 1), next_action]))
        z_sa, next_z_sa = both_z_sa.unflatten(0, (2, *batches.reward.shape))
        return Encoded(z_sa, next_z_sa, next_log_prob.view_as(batches.reward), z[-self.batch_size :])

    def learn(self, draws: Draws) -> Metrics:
        """Tensors in, tensors out, at fixed shapes. The metrics are those of the last update of each kind."""
        extractor, actor, batches = self.extractor, self.policy.actor, draws.batches
        extractor_metrics: Metrics = {}
        for batch in draws.extractor_batches:
            extractor_metrics = self.fit_extractor(batch)

        with torch.no_grad():
            alpha, encoded = self.log_alpha.exp(), self.encode_batches(draws)
            reward, entropy_cost = self.reward_scale * batches.reward, alpha * encoded.next_log_prob

        for g in range(self.utd):
            with torch.no_grad():
                subset = draws.subsets[g] if self.n_target_critics < self.n_critics else None
                next_value = self.targets(encoded.next_z_sa[g], subset).amin(0) - entropy_cost[g]
                target = reward[g] + batches.discount[g] * next_value
            if extractor.trained_by_agent:
                values = self.critics(extractor.encode_to_learn(batches.obs[g], batches.action[g]))
            else:
                values = self.critics(encoded.z_sa[g])
            critic_losses = F.mse_loss(values, target.expand_as(values), reduction="none").mean(1)
            self.critic_optimizer.minimize(critic_losses.sum())
            follow(self.targets, self.critics, self.tau)

        # The actor's gradient reaches the action through the extractor's action branch.
        z = extractor.encode(batches.obs[-1]).detach() if extractor.trained_by_agent else encoded.last_z
        action, log_prob = actor(z, draws.actor_noise)
        values = self.critics(extractor.encode_action(z, action))
        value = _ACTOR_VALUES[self.actor_value](values, 0)
        actor_loss = (alpha * log_prob - value).mean()
        self.actor_optimizer.minimize(actor_loss)

        entropy = -log_prob.detach().mean()
        if self.learn_alpha:
            self.alpha_optimizer.minimize(self.log_alpha * (entropy - self.target_entropy))
        return {
            **extractor_metrics,
            "loss/critic": critic_losses.detach().mean(),
            "loss/actor": actor_loss.detach(),
            "alpha": alpha,
            "entropy": entropy,
        }

    @torch.no_grad()
    def diagnose(self, play: Play) -> Metrics:
        if not self.q_bias_episodes:
            return {}
        values, entropy_bonuses = [], []

        def act_and_record(obs: np.ndarray) -> np.ndarray:
            z = self.policy.encode(torch.as_tensor(obs, device=self.device))
            action, log_prob = self.policy.actor(z, self.noise(1))
            values.append(float(self.critics(self.extractor.encode_action(z, action)).mean()))
            entropy_bonuses.append(float(-self.log_alpha.exp() * log_prob))
            return action.cpu().numpy()

        played = play(act_and_record)
        episodes = [next(played) for _ in range(self.q_bias_episodes)]
        return normalised_q_bias(episodes, values, entropy_bonuses, self.gamma, self.reward_scale)
