"""A team's networks: an extractor, an actor and a critic for each group of agents with equal spaces."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from ofenet_exp.interfaces import Batch, Extractor, Metrics, Optimizer, Policy, Settings, Setup
from ofenet_exp.interfaces.modes import settled
from ofenet_exp.interfaces.teams import TeamSpaces, as_vectors
from ofenet_exp.nets.mlp import tanh_mlp
from ofenet_exp.nets.normalizer import Normalizer
from ofenet_exp.nets.stochastic import StochasticPolicy

_SCHEDULE = ("batch_size", "pretrain_steps", "updates_per_step", "sequence_length", "trained_by_agent")


def build_extractor(kind: Any, setup: Setup, settings: Settings) -> Extractor:
    if not isinstance(setup.spaces, TeamSpaces):
        return kind(setup, **settings)
    own = (dataclasses.replace(setup, spaces=group.spaces) for group in setup.spaces.groups)
    built = [settled(kind(each, **{**settings, **kind.resolve(settings, each.spaces)})) for each in own]
    return TeamExtractor(setup.spaces, built)


def mean_metrics(reports: Iterable[Metrics]) -> Metrics:
    """Over the groups that report each."""
    columns: dict[str, list[Any]] = {}
    for report in reports:
        for name, value in (report or {}).items():
            columns.setdefault(name, []).append(value)
    return {name: sum(values) / len(values) for name, values in columns.items()}


class TeamExtractor(Extractor):
    """Each group's extractor sees one agent at a time, as on a task of its own."""

    def __init__(self, spaces: TeamSpaces, groups: Sequence[Extractor]) -> None:
        super().__init__()
        self.spaces, self.groups = spaces, cast(Sequence[Extractor], nn.ModuleList(groups))
        for name in (*_SCHEDULE, "transfer_must_match"):
            setattr(self, name, getattr(groups[0], name))
        self.transfer_may_skip = tuple(f"groups.{n}.{own.transfer_may_skip}" for n, own in enumerate(groups))  # type: ignore[assignment]
        counted = list(zip(groups, (group.agents for group in spaces.groups), strict=True))
        self.state_size = sum(agents * own.state_size for own, agents in counted)
        self.state_action_size = sum(agents * own.state_action_size for own, agents in counted)

    def encode(self, obs: Tensor) -> Tensor:
        """All the agents' features, seat after seat."""
        parts = zip(self.groups, self.spaces.seats(obs), strict=True)
        return torch.cat(
            [own.encode(seats.obs.flatten(0, 1)).reshape(len(obs), -1) for own, seats in parts], 1
        )

    def encode_action(self, z: Tensor, action: Tensor) -> Tensor:
        groups, encoded = list(zip(self.groups, self.spaces.groups, strict=True)), []
        parts = z.split([group.agents * own.state_size for own, group in groups], 1)
        for (own, group), part, taken in zip(groups, parts, self.spaces.actions(action), strict=True):
            vectors = as_vectors(group.spaces, taken).flatten(0, 1)
            encoded.append(own.encode_action(part.reshape(len(vectors), -1), vectors).reshape(len(z), -1))
        return torch.cat(encoded, 1)

    def by_seat(self, z: Tensor, with_action: bool) -> tuple[Tensor, ...]:
        sizes = (own.state_action_size if with_action else own.state_size for own in self.groups)
        counted = zip(sizes, self.spaces.groups, strict=True)
        return z.split([size for size, group in counted for _ in range(group.agents)], -1)

    def update(self, batch: Batch) -> Metrics:
        """From joint steps, or sequences of them, each group draws a batch of those that its agents took."""
        spaces, reports = self.spaces, []
        parts = spaces.seats(batch.obs), spaces.actions(batch.action), spaces.seats(batch.next_obs)
        for own, group, now, action, then in zip(self.groups, spaces.groups, *parts, strict=True):
            rows, agents = (now.acts.all(1) if self.sequence_length else now.acts).nonzero(as_tuple=True)
            if len(rows):
                drawn = torch.randint(len(rows), (self.batch_size,), device=rows.device)
                index: Any = rows[drawn], *[slice(None)] * bool(self.sequence_length), agents[drawn]
                columns = now.obs, as_vectors(group.spaces, action), then.reward, then.obs, then.lives.float()
                reports.append(own.update(Batch(*(column[index] for column in columns))))
        return mean_metrics(reports)


def _with_relu(net: nn.Sequential) -> nn.Sequential:
    """In place of tanh. The orthogonal weights already have the gain that ReLU needs."""
    return nn.Sequential(*(nn.ReLU() if isinstance(layer, nn.Tanh) else layer for layer in net))


class TeamPolicy(Policy):
    """An agent's action depends on its own seat alone."""

    extractor: TeamExtractor

    def __init__(
        self, extractor: TeamExtractor, hidden: Sequence[int], normalize: bool, tanh: bool = False
    ) -> None:
        super().__init__(extractor, hidden=list(hidden), normalize=normalize, tanh=tanh)
        policies = []
        for own, (spaces, _) in zip(extractor.groups, extractor.spaces.groups, strict=True):
            softmax = {name: value for name in ("choices", "masked") if (value := getattr(spaces, name))}
            policy = StochasticPolicy(own, hidden, spaces.action_size, spaces.discrete, normalize, **softmax)
            del policy.extractor  # or a file would hold its weights twice
            if not tanh:
                policy.actor.net = _with_relu(policy.actor.net)
            policies.append(policy)
        self.groups = cast(Sequence[StochasticPolicy], nn.ModuleList(policies))

    def forward(self, obs: Tensor, explore: bool = False) -> Tensor:
        spaces, actions = self.extractor.spaces, []
        for extractor, policy, seats in zip(
            self.extractor.groups, self.groups, spaces.seats(obs), strict=True
        ):
            own = seats.obs.flatten(0, 1)
            features = policy.features(extractor.encode(own), own)
            actions.append(policy.actor.sample(features) if explore else policy.actor.best(features))
        return torch.cat([action.reshape(obs.shape[0], -1).float() for action in actions], 1)

    def sample(self, obs: Tensor) -> Tensor:
        return self(obs, explore=True)


class TeamCritic(nn.Module):
    """With `normalize`, it learns returns in units of their running mean and spread, as MAPPO's does.

    The group's optimisers are its attributes, where checkpoints find them.
    """

    optimizer: Optimizer
    actor_optimizer: Optimizer

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, normalize: bool) -> None:
        super().__init__()
        self.net = _with_relu(tanh_mlp(inputs, hidden, outputs, output_gain=1.0 if outputs == 1 else 0.01))
        self.returns, self._normalize = Normalizer(1), normalize

    @property
    def _spread(self) -> Tensor:
        return (self.returns.variance + self.returns.floor).sqrt()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.net(inputs)

    def in_units(self, value: Tensor) -> Tensor:
        return self.returns.mean + self._spread * value

    def targets(self, returns: Tensor) -> Tensor:
        """They are not clipped, since a rare reward would then count for less."""
        if self._normalize:
            self.returns.update(returns[:, None])
        return (returns - self.returns.mean) / self._spread
