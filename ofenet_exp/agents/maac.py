"""Actor-critic with a central critic of all actions, and COMA's baseline (Foerster et al. 2018).

The critic reads the state and the others' actions, and gives b and w in Q_i = b + w · (φ(a_i) − E_π φ). So b
is the counterfactual baseline Σ π(a) Q_i(a), exactly. With φ one-hot, this is COMA's value for each choice. A
continuous action has φ = (a, a²), the terms of a Gaussian's score.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ofenet_exp.agents.feeding import value_parameters
from ofenet_exp.agents.team import Steps, Team, View
from ofenet_exp.interfaces import (
    BatchSize,
    Inherited,
    Metrics,
    NotNegative,
    Rate,
    Setup,
    Several,
    Size,
    Spaces,
)
from ofenet_exp.interfaces.teams import as_vectors
from ofenet_exp.nets.stochastic import GaussianActor, SoftmaxActor
from ofenet_exp.nets.team import TeamExtractor


@torch.no_grad()
def centred_terms(actor: SoftmaxActor | GaussianActor, features: Tensor, action: Tensor) -> Tensor:
    """φ(a) − E_π φ."""
    if isinstance(actor, SoftmaxActor):
        chances = actor.logits(features).softmax(-1)
        return (F.one_hot(action, chances.shape[-1]) - chances).flatten(1)
    policy = actor(features)
    return torch.cat([action - policy.mean, action**2 - policy.mean**2 - policy.variance], 1)


def q_value(outputs: Tensor, terms: Tensor) -> Tensor:
    return outputs[:, 0] + (outputs[:, 1:] * terms).sum(1)


class MAAC(Team):
    central = True

    def __init__(
        self,
        setup: Setup,
        extractor: TeamExtractor,
        *,
        epochs: Several = 3,
        batch_size: Size = 256,
        entropy_weight: NotNegative = 0.01,
        max_grad_norm: Rate | None = 0.5,
        rollout_steps: BatchSize = 20,
        tanh_actor: bool = True,
        **settings: Inherited,
    ) -> None:
        super().__init__(setup, extractor, rollout_steps=rollout_steps, tanh_actor=tanh_actor, **settings)
        self.epochs, self.batch_size = epochs, batch_size
        self.entropy_weight, self.max_grad_norm = entropy_weight, max_grad_norm
        for policy, critic, features in zip(self.policy.groups, self.critics, extractor.groups, strict=True):
            critic.optimizer = setup.optimizer(value_parameters(critic, features))
            critic.actor_optimizer = setup.optimizer(policy.actor.parameters())

    def critic_sizes(self, spaces: Spaces) -> tuple[int, int]:
        all_actions = sum(group.agents * group.spaces.action_size for group in self.spaces.groups)
        padded_choices = len(spaces.choices) * max(spaces.choices, default=0)
        return all_actions, 1 + (padded_choices or spaces.action_size * (1 if spaces.discrete else 2))

    def learn(self, group: int, team: list[Steps]) -> Metrics:
        actor, critic, losses = self.policy.groups[group].actor, self.critics[group], []
        samples = self.samples(group, *self.sarsa(group, team))
        for batch in samples.batches(self.batch_size, self.epochs):
            terms = centred_terms(actor, self.own_features(group, batch), batch.action)
            loss = F.mse_loss(q_value(self.critic_outputs(group, batch), terms), batch.value_target)
            critic.optimizer.minimize(loss, self.max_grad_norm, self.rate_share)
            losses.append(loss.detach())

        features = self.own_features(group, samples)
        with torch.no_grad():
            outputs = critic(samples.features)
            advantage = q_value(outputs, centred_terms(actor, features, samples.action)) - outputs[:, 0]
            advantage /= advantage.square().mean().sqrt() + 1e-8
        policy = actor(features)
        actor_loss, entropy = -(policy.log_prob(samples.action) * advantage).mean(), policy.entropy().mean()
        loss = actor_loss - self.entropy_weight * entropy
        critic.actor_optimizer.minimize(loss, self.max_grad_norm, self.rate_share)
        metrics = {"loss/actor": actor_loss, "loss/critic": torch.stack(losses).mean(), "entropy": entropy}
        return {name: value.detach() for name, value in metrics.items()}

    @torch.no_grad()
    def sarsa(self, group: int, team: list[Steps]) -> tuple[Steps, Tensor, Tensor]:
        """The group's steps with the others' actions in view, Q(s, a) and Q(s′, a′)."""
        steps, actions = team[group], [each.action for each in team]
        next_actions = [self._next_action(*each) for each in enumerate(team)]
        acts, lives = [each.now.seats.acts for each in team], [each.then.seats.lives for each in team]
        now = steps.now.preceded_by(self._others(group, actions, acts))
        then = steps.then.preceded_by(self._others(group, next_actions, lives))
        q, next_q = self._q(group, now, steps.action), self._q(group, then, next_actions[group])
        return steps._replace(now=now), q, next_q

    def _next_action(self, group: int, steps: Steps) -> Tensor:
        """The one that was taken; or a draw, where a time limit or the rollout's end left none."""
        actor, goes_on = self.policy.groups[group].actor, steps.then.seats.acts[:-1]
        drawn = actor.sample(steps.then.features.flatten(0, 2)).view_as(steps.action)
        drawn[:-1][goes_on] = steps.action[1:][goes_on]
        return drawn

    def _others(self, group: int, actions: list[Tensor], here: list[Tensor]) -> Tensor:
        """For each agent the joint action, with zeros for itself and for those who are away."""
        agents, parts = self.spaces.groups[group].agents, zip(self.spaces.groups, actions, here, strict=True)
        vectors = [as_vectors(each.spaces, action) * acts[..., None] for each, action, acts in parts]
        seen = [part[:, :, None].expand(-1, -1, agents, -1, -1) for part in vectors]
        seen[group] = seen[group] * (1 - torch.eye(agents, device=self.device))[..., None]
        return torch.cat([part.flatten(-2) for part in seen], -1)

    def _q(self, group: int, view: View, action: Tensor) -> Tensor:
        features, inputs, action = (part.flatten(0, 2) for part in (view.features, view.inputs, action))
        critic, terms = self.critics[group], centred_terms(self.policy.groups[group].actor, features, action)
        return critic.in_units(q_value(critic(inputs), terms)).view_as(view.seats.acts)
