"""REDQ (Chen et al. 2021). SAC, DroQ, XQC, SimbaV2 and FlashSAC are the same with other settings."""

from types import MappingProxyType
from typing import Annotated, Any, Literal

import numpy as np
import torch
from annotated_types import Le, Lt
from torch import Tensor, nn

from ofenet_exp.agents.actor_critic import ActorCritic
from ofenet_exp.agents.actor_critic.held_noise import HeldNoise
from ofenet_exp.agents.actor_critic.q_bias import normalised_q_bias
from ofenet_exp.interfaces import (
    Count,
    Extractor,
    Inherited,
    Metrics,
    Play,
    Rate,
    Settings,
    Setup,
    Several,
    Size,
    Spaces,
)
from ofenet_exp.interfaces.modes import in_mode
from ofenet_exp.nets.gaussian import LOG_STD_MAX, LOG_STD_MIN, SquashedGaussianPolicy


class REDQ(ActorCritic):
    policy: SquashedGaussianPolicy
    graph_safe = True
    older_parts: Any = MappingProxyType({"critic_updates": None})

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        n_critics: Several = 10,
        n_target_critics: Size | None = 2,
        utd: Several = 20,
        actor_value: Literal["mean", "min", "first"] = "mean",
        actor_first: bool = False,
        actor_statistics: Literal["own", "every_update", "joint"] = "own",
        min_log_std: Annotated[float, Lt(LOG_STD_MAX)] = LOG_STD_MIN,
        log_std_bound: Literal["clip", "tanh"] = "clip",
        noise_steps: Several = 1,
        alpha: Rate = 1.0,
        learn_alpha: bool = True,
        alpha_lr: Rate | None = 3e-4,
        alpha_loss: Literal["alpha", "log_alpha"] = "log_alpha",
        target_entropy: float | Literal["auto"] = "auto",
        entropy_per_action: float = -1.0,
        entropy_in_target: bool = True,
        q_bias_episodes: Annotated[Count, Le(100_000)] = 0,
        **settings: Inherited,
    ) -> None:
        self._log_std: dict[str, Any] = {"min_log_std": min_log_std, "log_std_bound": log_std_bound}
        ensemble = {"n_critics": n_critics, "n_target_critics": n_target_critics, "actor_value": actor_value}
        super().__init__(setup, extractor, utd=utd, **ensemble, **settings)  # type: ignore[arg-type]
        self.actor_first, self.actor_statistics = actor_first, actor_statistics
        self.learn_alpha, self.alpha_loss, self.entropy_in_target = learn_alpha, alpha_loss, entropy_in_target
        self.q_bias_episodes = self.diagnosis_episodes = q_bias_episodes
        size = self.action_size
        self.target_entropy = entropy_per_action * size if target_entropy == "auto" else target_entropy
        self.held_noise = HeldNoise(setup.num_envs, size, noise_steps) if noise_steps > 1 else None
        self.log_alpha = nn.Parameter(torch.tensor(alpha).log())
        self.alpha_optimizer = setup.optimizer([self.log_alpha], alpha_lr, decay=False)

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        values: dict[str, Any] = {}
        if settings.get("learn_alpha") is False:  # these then do nothing, so arms that differ in them are one
            values |= {
                "target_entropy": -float(spaces.action_size),
                "alpha_lr": 3e-4,
                "entropy_per_action": -1.0,
            }
        elif settings.get("target_entropy") == "auto":
            values["target_entropy"] = settings.get("entropy_per_action", -1.0) * spaces.action_size
        return ActorCritic.resolve(settings, spaces) | {
            key: v for key, v in values.items() if key in settings
        }

    def make_policy(self, *arguments: Any) -> SquashedGaussianPolicy:
        return SquashedGaussianPolicy(*arguments, **self._log_std)

    def act_on_device(self, obs: Tensor) -> Tensor:
        noise = self.held_noise() if self.held_noise else self.noise(len(obs))
        return self.policy.actor(self.policy.encode(obs), noise)[0]

    def next_action(self, next_z: Tensor) -> tuple[Tensor, Tensor | None]:
        action, log_prob = self.policy.actor(next_z, self.noise(len(next_z)))
        return action, self.log_alpha.exp() * log_prob if self.entropy_in_target else None

    def actor_loss(self, value: Tensor, entropy_cost: Tensor) -> Tensor:
        """From each action's value, and its α log π."""
        return (entropy_cost - value).mean()

    def fit_actor(self, z: Tensor, next_z: Tensor) -> Metrics:
        seen, alpha = torch.cat([z, next_z]) if self.actor_statistics == "joint" else z, self.log_alpha.exp()
        with in_mode(actor := self.policy.actor, training=True):
            action, log_prob = actor(seen, self.noise(len(seen)))
        if seen is not z:
            action, log_prob = action[: len(z)], log_prob[: len(z)]
        self.step_actor(loss := self.actor_loss(self.judged(z, action), alpha.detach() * log_prob))
        entropy = -log_prob.detach().mean()
        if self.learn_alpha:
            factor = alpha if self.alpha_loss == "alpha" else self.log_alpha
            excess = entropy - self.target_entropy
            self.alpha_optimizer.minimize(factor * excess, lr_share=self.actors_share())
        return {"loss/actor": loss.detach(), "alpha": alpha.detach(), "entropy": entropy}

    @torch.no_grad()
    def diagnose(self, play: Play) -> Metrics:
        if not self.q_bias_episodes:
            return {}
        values, entropy_bonuses = [], []

        def act_and_record(obs: np.ndarray) -> np.ndarray:
            z = self.policy.encode(torch.as_tensor(obs, device=self.device))
            action, cost = self.next_action(z)
            outputs = self.critics(self.extractor.encode_action(z, action))
            values.append(float(self.value_head.value(outputs).mean()))
            entropy_bonuses.append(0.0 if cost is None else -float(cost))
            return action.cpu().numpy()

        played = play(act_and_record)
        episodes = [next(played) for _ in range(self.q_bias_episodes)]
        scale = float(self.scaled(torch.ones(1, device=self.device)))
        return normalised_q_bias(episodes, values, entropy_bonuses, self.gamma, scale)
