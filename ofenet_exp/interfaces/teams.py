"""Several agents in one task, as the loop sees them: one joint observation, and one joint action.

Agents with equal spaces form a group. A joint observation has a seat for each agent, group after group, and
then the task's state. So the loop, the buffers and the replay of episodes need no axis for the agents.
"""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from ofenet_exp.interfaces import Spaces


class Seats(NamedTuple):
    """A group's part of joint observations. The agents' axis follows the leading ones."""

    obs: Tensor  # the agent's own, its one-hot place in the group, and any mask; zeros while it is away
    acts: Tensor  # whether it takes part in the next step
    lives: Tensor  # whether it has a value from here on: it acts, or a time limit has just cut it off
    reward: Tensor  # for the step that led here


BESIDE_OBS = len(Seats._fields) - 1


class Group(NamedTuple):
    spaces: Spaces  # of each of its agents
    agents: int

    @property
    def action_columns(self) -> int:
        """Those of one agent in a joint action, which holds discrete choices as floats."""
        return (len(self.spaces.choices) or 1) if self.spaces.discrete else self.spaces.action_size


@dataclass(frozen=True, kw_only=True)
class TeamSpaces(Spaces):
    groups: tuple[Group, ...]
    state_size: int  # 0 if the task has no state

    @property
    def agents(self) -> int:
        return sum(group.agents for group in self.groups)

    def seats(self, obs: Tensor) -> list[Seats]:
        widths = [group.agents * (group.spaces.obs_size + BESIDE_OBS) for group in self.groups]
        parts = zip(obs.split([*widths, self.state_size], -1), self.groups, strict=False)
        rows = (part.unflatten(-1, (group.agents, -1)) for part, group in parts)
        return [
            Seats(row[..., :-BESIDE_OBS], row[..., -3] > 0, row[..., -2] > 0, row[..., -1]) for row in rows
        ]

    def state(self, obs: Tensor) -> Tensor:
        return obs[..., self.obs_size - self.state_size :]

    def actions(self, action: Tensor) -> list[Tensor]:
        """Each group's, as its actor draws them."""
        parts, actions = action.split([g.agents * g.action_columns for g in self.groups], -1), []
        for part, (spaces, agents) in zip(parts, self.groups, strict=True):
            own = part if spaces.discrete and not spaces.choices else part.unflatten(-1, (agents, -1))
            actions.append(own.long() if spaces.discrete else own)
        return actions


def as_vectors(spaces: Spaces, action: Tensor) -> Tensor:
    """An actor's draws as networks read them: one-hot, or clipped as the task got them."""
    if not spaces.discrete:
        return action.clamp(-1, 1)
    return spaces.one_hot(action if spaces.choices else action[..., None])


def extractors_spaces(spaces: Spaces) -> list[Spaces]:
    """A run has one extractor, or on a task of several agents one for each group."""
    return [group.spaces for group in spaces.groups] if isinstance(spaces, TeamSpaces) else [spaces]
