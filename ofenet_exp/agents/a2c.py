"""A2C, the synchronous form of A3C (Mnih et al. 2016): one gradient step on each short rollout."""

from typing import Any, Literal

from torch import Tensor

from ofenet_exp.agents.feeding import value_parameters
from ofenet_exp.agents.on_policy import OnPolicy, Samples
from ofenet_exp.interfaces import (
    BatchSize,
    Extractor,
    Fraction,
    Inherited,
    Metrics,
    NotNegative,
    Rate,
    Settings,
    Setup,
    Spaces,
)


def _rollout_for(steps: int | Literal["auto"], spaces: Spaces) -> int:
    """The paper's 5 are for discrete actions. With so few, a Gaussian follows its critic's errors."""
    return (5 if spaces.discrete else 32) if steps == "auto" else steps


class A2C(OnPolicy):
    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        rollout_steps: BatchSize | Literal["auto"] = "auto",
        gae_lambda: Fraction = 1.0,
        entropy_weight: NotNegative = 0.0,
        value_weight: Rate = 0.5,
        max_grad_norm: Rate | None = 0.5,
        **settings: Inherited,
    ) -> None:
        steps = _rollout_for(rollout_steps, setup.spaces)
        super().__init__(setup, extractor, rollout_steps=steps, gae_lambda=gae_lambda, **settings)
        self.entropy_weight, self.value_weight = entropy_weight, value_weight
        self.max_grad_norm = max_grad_norm
        parameters = [*self.policy.actor.parameters(), *value_parameters(self.critic, extractor)]
        self.optimizer = setup.optimizer(parameters)

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        steps = {key: _rollout_for(settings[key], spaces) for key in settings.keys() & {"rollout_steps"}}
        return OnPolicy.resolve(settings, spaces) | steps

    def learn(self, samples: Samples) -> Metrics:
        loss, metrics = self._joint_loss(samples)
        self.optimizer.minimize(loss, self.max_grad_norm, self.rate_share)
        return metrics

    def _joint_loss(self, samples: Samples) -> tuple[Tensor, dict[str, Tensor]]:
        policy = self.policy.actor(samples.features)
        actor_loss = -(policy.log_prob(samples.action) * samples.advantage).mean()
        critic_loss, entropy = self.value_loss(samples), policy.entropy().mean()
        loss = actor_loss + self.value_weight * critic_loss - self.entropy_weight * entropy
        metrics = {"loss/actor": actor_loss, "loss/critic": critic_loss, "entropy": entropy}
        return loss, {name: value.detach() for name, value in metrics.items()}
