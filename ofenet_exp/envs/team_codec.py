"""Between the agents' own spaces and the joint vectors that `teams.py` lays out."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from ofenet_exp.basics.errors import Diverged, UsageError
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.observations import Observations, describe_observations
from ofenet_exp.envs.parallel import Moment, MomentSpace, mask_of
from ofenet_exp.interfaces.teams import BESIDE_OBS, Group, TeamSpaces


class _Seat(NamedTuple):
    codec: Codec
    place: np.ndarray  # one-hot, within its group
    obs: slice
    action: slice


class TeamCodec(Codec):
    spaces: TeamSpaces

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.description, self._names = dict(description), description["agents"]
        self._state = Observations(description["state"]) if description["state"] else None
        seats, groups, obs_size, action_size = {}, [], 0, 0
        for own in description["groups"]:
            codec, count = Codec(own["spaces"]), len(own["agents"])
            group = Group(dataclasses.replace(codec.spaces, obs_size=codec.spaces.obs_size + count), count)
            for number, place in zip(own["agents"], np.eye(count, dtype=np.float32), strict=True):
                obs = slice(obs_size, obs_size + group.spaces.obs_size)
                action = slice(action_size, action_size + group.action_columns)
                seats[number] = _Seat(codec, place, obs, action)
                obs_size, action_size = obs.stop + BESIDE_OBS, action.stop
            groups.append(group)
        self._seats = [seats[number] for number in range(len(self._names))]
        self.seat_numbers = np.argsort(list(seats))  # of each possible agent
        self.frames, self.action_shape = self._seats[0].codec.frames, (action_size,)
        self.channels = next(filter(None, (seat.codec.channels for seat in self._seats)), None)
        state_size, masked = self._state.size if self._state else 0, any(g.spaces.masked for g in groups)
        self.spaces = TeamSpaces(
            obs_size + state_size, action_size, masked=masked, groups=tuple(groups), state_size=state_size
        )

    def flatten(
        self, observation: Moment, previous: np.ndarray | None = None, mask: Any = None
    ) -> np.ndarray:
        joint = np.zeros(self.spaces.obs_size, np.float32)
        rows = zip(
            self._names, self._seats, mask or [None] * len(self._seats), *observation[:-1], strict=True
        )
        for name, (codec, place, span, _), allowed, own, *beside in rows:
            joint[span.stop : span.stop + BESIDE_OBS] = beside
            if not np.isfinite(joint[span.stop + BESIDE_OBS - 1]):
                raise Diverged("reward")
            if own is None:
                continue
            before = previous[span] if previous is not None and previous[span.stop] else None
            try:
                flat = codec.flatten(own, before, allowed)
            except ValueError as error:
                raise ValueError(f"for the agent {name}, {error}") from error
            seen = len(flat) - codec.spaces.masked * codec.spaces.action_size
            joint[span] = np.concatenate([flat[:seen], place, flat[seen:]])
        if self._state and observation.state is not None:
            if len(state := self._state.flatten(observation.state, None)) != self._state.size:
                raise ValueError(f"expected a state() of {self._state.size} numbers, got {len(state)}")
            joint[len(joint) - len(state) :] = state
        return joint

    def flatten_named(self, observations: Any, previous: np.ndarray | None, masks: Any) -> np.ndarray:
        """From PettingZoo's own dictionaries. `masks` holds each agent's `info`, or just its mask."""
        if not isinstance(observations, Mapping) or not set(map(str, observations)) <= set(self._names):
            raise ValueError(f"This policy takes a dict of observations by agent: {', '.join(self._names)}.")
        given, besides = ({str(name): own for name, own in by.items()} for by in (observations, masks or {}))
        own, allowed = [given.get(name) for name in self._names], []
        for observation, beside in zip(own, map(besides.get, self._names), strict=True):
            is_mask = beside is not None and not isinstance(beside, Mapping)
            allowed.append(beside if is_mask else mask_of(observation, beside))
        needed = [seat.codec.spaces.masked for seat, o in zip(self._seats, own, strict=True) if o is not None]
        if masks is None and any(needed) and all(mask is None for mask in allowed):
            raise ValueError("This policy obeys action masks. Call it as policy(observations, infos).")
        here = [observation is not None for observation in own]
        return self.flatten(Moment(own, here, here, [0.0] * len(own), None), previous, allowed)

    def rows_of(self, batch: Any, masks: Any) -> list[tuple[Any, Any]] | None:
        if not (isinstance(batch, Mapping) and batch and set(map(str, batch)) <= set(self._names)):
            return None
        by_agent: dict[Any, Any] = {}
        for name, seat in self.by_name(self._seats, batch).items():
            beside = (masks or {}).get(name)
            mask = mask_of(None, beside) if isinstance(beside, Mapping) else beside
            if batch[name] is None or (rows := seat.codec.rows_of(batch[name], mask)) is None:
                return None
            by_agent[name] = rows
        if len(set(map(len, by_agent.values()))) > 1:
            raise ValueError("the agents' batches differ in their number of rows")
        return [
            (
                {name: own for name, (own, _) in zip(by_agent, row, strict=True)},
                masks and {name: mask for name, (_, mask) in zip(by_agent, row, strict=True)},
            )
            for row in zip(*by_agent.values(), strict=True)
        ]

    def by_name(self, values: Sequence[Any], wanted: Iterable[Any]) -> dict[Any, Any]:
        """`values` follow the possible agents. A file holds their names as text, whatever they were."""
        return {name: values[self._names.index(str(name))] for name in wanted}

    def forbids(self, obs: np.ndarray, action: np.ndarray) -> bool:
        acting = (seat for seat in self._seats if seat.codec.spaces.masked and obs[seat.obs.stop])
        return any(seat.codec.forbids(obs[seat.obs], action[seat.action]) for seat in acting)

    def to_env_units(self, action: np.ndarray) -> Any:
        return tuple(seat.codec.to_env_units(action[seat.action]) for seat in self._seats)

    def from_env_units(self, action: Any) -> np.ndarray:
        joint = np.zeros(self.action_shape, np.float32)
        for name, seat in self.by_name(self._seats, action).items():
            joint[seat.action] = seat.codec.from_env_units(action[name])
        return joint

    def random_action(self, generator: np.random.Generator, obs: np.ndarray) -> np.ndarray:
        joint = np.zeros(self.action_shape, np.float32)
        for seat in self._seats:
            if obs[seat.obs.stop]:
                joint[seat.action] = seat.codec.random_action(generator, obs[seat.obs])
        return joint


def codec_of(
    observations: Space, actions: Any, frames: int | None, masked: bool, channels: str | None = None
) -> Codec:
    """For a task of either kind."""
    if not isinstance(observations, MomentSpace):
        return Codec.of(observations, actions, frames, masked, channels)
    kinds: list[Any] = []
    groups: list[dict[str, Any]] = []
    for number, (name, own) in enumerate(zip(observations.names, observations.observations, strict=True)):
        try:
            description = Codec.of(own, actions[number], frames, masked, channels).description
        except UsageError as error:
            raise type(error)(f"{error} (agent {name})") from None
        if (description, own) not in kinds:
            kinds.append((description, own))
            groups.append({"spaces": description, "agents": []})
        groups[kinds.index((description, own))]["agents"].append(number)
    state = None if observations.state is None else describe_observations(observations.state, None)
    return TeamCodec({"agents": list(observations.names), "groups": groups, "state": state})


def described_codec(description: Mapping[str, Any]) -> Codec:
    return TeamCodec(description) if "groups" in description else Codec(description)
