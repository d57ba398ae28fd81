"""A whole policy in tensor operations, from a batch of raw observations to actions in the task's units."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.envs.batches import parts_of
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.observations import channels_are_last
from ofenet_exp.envs.team_codec import TeamCodec
from ofenet_exp.envs.wrappers import MASK
from ofenet_exp.nets.hierarchy import HierarchicalPolicy
from ofenet_exp.training.saved_policy import SavedPolicy

STATE, NEXT_STATE = "state", "next_state"


class Input(NamedTuple):
    """One input of the graph. `keys` lead to it within an observation."""

    name: str
    keys: tuple[Any, ...]
    description: Mapping[str, Any]
    is_image: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        own = self.description
        return tuple(own["shape"]) if "shape" in own else np.shape(own["n"])


def _inputs_of(description: Mapping[str, Any], name: str, keys: tuple[Any, ...] = ()) -> Iterator[Input]:
    """In the order of Gymnasium's flattening."""
    if "parts" not in description:
        yield Input(name, keys, description, description["kind"] == "image")
        return
    for key, part in parts_of(description).items():
        own = {**part, "kind": "image"} if key in description.get("images", ()) else part
        yield from _inputs_of(own, f"{name}.{key}", (*keys, key))


def _flat(given: Input, value: Tensor) -> Tensor:
    rows = value.unsqueeze(-1).flatten(1)
    if "shape" in given.description:
        return rows
    counts, starts = (np.ravel(given.description[key]) for key in ("n", "start"))
    index, size = rows - torch.tensor(starts), int(counts.sum())
    # A value outside the space gets an index past the end, which the runtime refuses.
    inside = (index >= 0) & (index < torch.tensor(counts))
    places = torch.where(inside, index + torch.tensor(counts.cumsum() - counts), size)
    return torch.zeros(rows.shape[0], size).scatter(1, places, torch.ones_like(places, dtype=torch.float32))


class Seat:
    """One agent's inputs and output. A task of one agent has one seat, without a name."""

    def __init__(self, codec: Codec, agent: str | None = None) -> None:
        self.codec, self.agent = codec, agent
        suffix = "" if agent is None else f".{agent}"
        self.output = f"action{suffix}"
        self.parts = list(_inputs_of(codec.description["observation"], f"observation{suffix}"))
        self.mask = next((part for part in self.parts if part.keys == (MASK,)), None)
        self.inputs = list(self.parts)
        if codec.spaces.masked and not self.mask:
            self.mask = Input(f"{MASK}{suffix}", (), {"kind": "box", "shape": [codec.spaces.action_size]})
            self.inputs.append(self.mask)
        spaces = codec.spaces
        self.remembered = spaces.pixels - spaces.pixels // spaces.frames  # the entries of earlier frames

    def seen(self, values: Mapping[str, Tensor], earlier: Tensor, has_begun: Tensor) -> tuple[Tensor, Tensor]:
        """The flat observation without its mask, and the frames to remember."""
        others = [_flat(part, values[part.name]) for part in self.parts if not part.is_image]
        pictures = [self._picture(part, values[part.name]) for part in self.parts if part.is_image]
        if not self.remembered:
            return torch.cat([*pictures, *others], 1), earlier
        latest = torch.cat(pictures, 1)
        earlier = torch.where(has_begun, earlier, latest.repeat(1, self.codec.spaces.frames - 1))
        frames = torch.cat([earlier, latest], 1)
        return torch.cat([frames, *others], 1), frames[:, -self.remembered :]

    def _picture(self, part: Input, value: Tensor) -> Tensor:
        moves = channels_are_last(part.shape, self.codec.channels)
        return (value.permute(0, 3, 1, 2) if moves else value).flatten(1).float()

    def allowed(self, values: Mapping[str, Tensor]) -> list[Tensor]:
        """The mask of each part of the action. Where nothing is allowed, everything is."""
        spaces = self.codec.spaces
        if not (spaces.masked and self.mask):
            return []
        mask = (values[self.mask.name].flatten(1) != 0).float()
        parts = mask.split(list(spaces.choices or [spaces.action_size]), 1)
        return [part + (1 - part.amax(1, keepdim=True)) for part in parts]

    def in_units(self, action: Tensor) -> Tensor:
        own = self.codec.description["action"]
        if own["kind"] == "discrete":
            return action.reshape(-1).long() + own["start"]
        if own["kind"] == "multi_discrete":
            return (action.long() + torch.tensor(own["start"])).reshape(-1, *own["shape"])
        low, high = np.array(own["low"]), np.array(own["high"])
        kind = torch.float64 if own["dtype"] == "float64" else torch.float32
        least, most, middle, reach = (
            torch.tensor(value, dtype=kind) for value in (low, high, (high + low) / 2, (high - low) / 2)
        )
        return (middle + reach * action.reshape(-1, *low.shape).to(kind)).maximum(least).minimum(most)


class WholePolicy(nn.Module):
    """A policy that remembers also takes its `state`, which is zeros at an episode's start, and returns it.

    The state holds 1 once the episode has begun, each seat's earlier frames, and HIRO's clock and target.
    """

    def __init__(self, policy: SavedPolicy) -> None:
        super().__init__()
        network: Any = policy.network
        self.network: Any = network
        self.codec, self.draws = policy.codec, policy.description.get("eval_actions") == "sampled"
        self._is_hierarchical = type(self.network) is HierarchicalPolicy
        if inspect.ismethod(getattr(self.network, "reset", None)) and not self._is_hierarchical:
            raise UsageError(
                f"{type(self.network).__name__} has a reset method, so it remembers something that an ONNX "
                "file would lack. Play it with load_policy."
            )
        self._groups = self.codec.description.get("groups", [])
        self.seats = [
            Seat(Codec(group["spaces"]), self.codec.description["agents"][number])
            for group in self._groups
            for number in group["agents"]
        ] or [Seat(self.codec)]
        subgoal = 1 + len(network.space.coordinates) if self._is_hierarchical else 0
        self._state_sizes = [1, *(seat.remembered for seat in self.seats), subgoal]
        self.remembers = sum(self._state_sizes) > 1
        self.inputs = [given for seat in self.seats for given in seat.inputs]
        self.outputs = [seat.output for seat in self.seats]
        if self.remembers:
            self.inputs.append(Input(STATE, (), {"kind": "box", "shape": [sum(self._state_sizes)]}))
            self.outputs.append(NEXT_STATE)

    def forward(self, given: list[Tensor]) -> list[Tensor]:
        values = {own.name: value for own, value in zip(self.inputs, given, strict=True)}
        state = values[STATE] if self.remembers else torch.zeros(given[0].shape[0], 1)
        begun, *earlier, subgoal = state.split(self._state_sizes, 1)
        seen, kept = zip(
            *(seat.seen(values, own, begun > 0) for seat, own in zip(self.seats, earlier, strict=True)),
            strict=True,
        )
        ones = torch.ones_like(begun)
        obs = self._joint(list(seen), [seat.allowed(values) for seat in self.seats], ones)
        if self._is_hierarchical:
            action, subgoal = self._pursue(obs, subgoal[:, :1], subgoal[:, 1:])
        else:
            action = self.network.sample(obs) if self.draws else self.network(obs)
        widths = [int(np.prod(seat.codec.action_shape)) for seat in self.seats]
        parts = zip(self.seats, action.unsqueeze(-1).flatten(1).split(widths, 1), strict=True)
        actions = [seat.in_units(part) for seat, part in parts]
        if not self.remembers:
            return actions
        return [*actions, torch.cat([part for part in (ones, *kept, subgoal) if part.shape[1]], 1)]

    def _joint(self, seen: list[Tensor], masks: list[list[Tensor]], ones: Tensor) -> Tensor:
        if not isinstance(self.codec, TeamCodec):
            return torch.cat([seen[0], *masks[0]], 1)
        places = [place for group in self._groups for place in np.eye(len(group["agents"]), dtype=np.float32)]
        acting = ones * torch.tensor([1.0, 1.0, 0.0])  # it acts, it lives, and no actor reads its reward
        columns = []
        for own, place, mask in zip(seen, places, masks, strict=True):
            columns += [own, ones * torch.tensor(place), *mask, acting]
        return nn.functional.pad(torch.cat(columns, 1), (0, self.codec.spaces.state_size))

    def _pursue(self, obs: Tensor, clock: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """HIRO's step, for rows that each have their own clock."""
        network = self.network
        z, task_goal = network.see(obs)
        target = torch.where(clock == 0, network.space.target(obs, network.manager(z, task_goal)), target)
        clock = torch.where(clock + 1 < network.horizon, clock + 1, 0)
        return network.worker(z, network.space.goal(obs, target)), torch.cat([clock, target], 1)
