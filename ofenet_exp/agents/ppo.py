"""PPO with the clipped objective (Schulman et al. 2017)."""

from typing import Any

import torch
from torch import Tensor

from ofenet_exp.agents.feeding import value_parameters
from ofenet_exp.agents.on_policy import OnPolicy, Samples
from ofenet_exp.agents.schedules import as_argument
from ofenet_exp.interfaces import Extractor, Inherited, Metrics, NotNegative, Rate, Setup, Several, Size


def clipped_loss(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    clipped = ratio.clamp(1 - clip, 1 + clip)
    return -torch.minimum(ratio * advantage, clipped * advantage).mean()


class PPO(OnPolicy):
    for_several_agents = "ofenet_exp.agents.mappo.IndependentPPO"
    replayed = ("fit", "_draw_actions")

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        clip: Rate = 0.2,
        epochs: Several = 10,
        batch_size: Size = 64,
        entropy_weight: NotNegative = 0.0,
        value_weight: Rate = 0.5,
        max_grad_norm: Rate | None = 0.5,
        features_first: bool = False,
        **settings: Inherited,
    ) -> None:
        super().__init__(setup, extractor, **settings)
        self.clip, self.epochs, self.batch_size = clip, epochs, batch_size
        self.entropy_weight, self.value_weight = entropy_weight, value_weight
        self.max_grad_norm, self.features_first = max_grad_norm, features_first
        parameters = [*self.policy.actor.parameters(), *value_parameters(self.critic, extractor)]
        self.optimizer = setup.optimizer(parameters)

    def _update_policy_and_features(self, samples: Samples, z: Tensor) -> Metrics:
        """With `features_first`, the policy learns on the features that it will next act on.

        Its ratio is still taken against the policy that acted, so it counts what the features' move changed.
        """
        if not self.features_first:
            return super()._update_policy_and_features(samples, z)
        with self._realigned(samples.obs):
            metrics = self._train_extractor()
            self._track_features(z := self._encode(samples.obs))
        return {**metrics, **self.learn(samples._replace(features=self.policy.features(z, samples.obs)))}

    def fit(self, batch: Samples, share: Any) -> tuple[Tensor, Tensor]:
        """One step, at this share of the rate and of the clipping range. Returns both losses."""
        policy = self.policy.actor(batch.features)
        ratio = (policy.log_prob(batch.action) - batch.log_prob).exp()
        actor_loss = clipped_loss(ratio, batch.advantage, self.clip if share is None else self.clip * share)
        critic_loss = self.value_loss(batch)
        loss = actor_loss + self.value_weight * critic_loss
        if self.entropy_weight:
            loss = loss - self.entropy_weight * policy.entropy().mean()
        self.optimizer.minimize(loss, self.max_grad_norm, 1.0 if share is None else share)
        return actor_loss.detach(), critic_loss.detach()

    def learn(self, samples: Samples) -> Metrics:
        share = as_argument(self.rate_share, self.device)
        losses = [
            self.fit(batch, share) for batch in samples.standardized().batches(self.batch_size, self.epochs)
        ]
        with torch.no_grad():
            policy = self.policy.actor(samples.features)
            log_ratio = policy.log_prob(samples.action) - samples.log_prob
            actor_loss, critic_loss = (torch.stack(column).mean() for column in zip(*losses, strict=True))
            return {
                "loss/actor": actor_loss,
                "loss/critic": critic_loss,
                "entropy": policy.entropy().mean(),
                "kl": (log_ratio.expm1() - log_ratio).mean(),
            }
