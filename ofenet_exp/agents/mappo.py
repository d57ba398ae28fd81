"""PPO for several agents: independent (de Witt et al. 2020), or with a central value (Yu et al. 2022)."""

import torch
from torch import nn

from ofenet_exp.agents.feeding import value_parameters
from ofenet_exp.agents.ppo import clipped_loss
from ofenet_exp.agents.team import Steps, Team
from ofenet_exp.interfaces import Inherited, Metrics, NotNegative, Rate, Setup, Several, Size
from ofenet_exp.nets.team import TeamExtractor, mean_metrics


class IndependentPPO(Team):
    """V(o_i): an agent's critic sees what its actor sees."""

    def __init__(
        self,
        setup: Setup,
        extractor: TeamExtractor,
        *,
        epochs: Several = 4,
        batch_size: Size = 256,
        clip: Rate = 0.2,
        value_weight: Rate = 0.5,
        entropy_weight: NotNegative = 0.01,
        max_grad_norm: Rate | None = 0.5,
        **settings: Inherited,
    ) -> None:
        super().__init__(setup, extractor, **settings)
        self.epochs, self.batch_size, self.clip, self.max_grad_norm = epochs, batch_size, clip, max_grad_norm
        self.value_weight, self.entropy_weight = value_weight, entropy_weight
        for policy, critic, features in zip(self.policy.groups, self.critics, extractor.groups, strict=True):
            critic.optimizer = setup.optimizer(
                [*policy.actor.parameters(), *value_parameters(critic, features)]
            )

    def learn(self, group: int, team: list[Steps]) -> Metrics:
        steps, actor, critic = team[group], self.policy.groups[group].actor, self.critics[group]
        with torch.no_grad():
            values = (critic.in_units(critic(view.inputs)[..., 0]) for view in (steps.now, steps.then))
            samples, reports = self.samples(group, steps, *values), []
        for batch in samples.standardized().batches(self.batch_size, self.epochs):
            policy = actor(self.own_features(group, batch))
            log_ratio, entropy = policy.log_prob(batch.action) - batch.log_prob, policy.entropy().mean()
            actor_loss = clipped_loss(log_ratio.exp(), batch.advantage, self.clip * self.rate_share)
            critic_loss = nn.functional.mse_loss(self.critic_outputs(group, batch)[:, 0], batch.value_target)
            loss = actor_loss + self.value_weight * critic_loss - self.entropy_weight * entropy
            critic.optimizer.minimize(loss, self.max_grad_norm, self.rate_share)
            report = {"loss/actor": actor_loss, "loss/critic": critic_loss, "entropy": entropy}
            reports.append({name: value.detach() for name, value in report.items()})
        with torch.no_grad():
            log_ratio = actor(self.own_features(group, samples)).log_prob(samples.action) - samples.log_prob
        return {**mean_metrics(reports), "kl": (log_ratio.expm1() - log_ratio).mean()}


class MAPPO(IndependentPPO):
    """V(s, o_i), the paper's agent-specific global state. Each actor still sees o_i alone."""

    central = True
