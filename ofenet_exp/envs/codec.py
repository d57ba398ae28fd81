"""Between an environment's own spaces and the networks' flat vectors."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ofenet_exp.basics.errors import TaskFailed, UsageError
from ofenet_exp.envs.batches import boxes_in, masks_by_row, observation_at, rows_in
from ofenet_exp.envs.observations import Description, Observations, describe_observations
from ofenet_exp.interfaces import Spaces

# Such a bound is somebody's word for infinity, as float32's maximum often is.
_NO_BOUND = 1e12
_MOST_CHOICES = 10_000


def _describe_integers(space: Space, low: Any, high: Any) -> Description:
    low, high = (
        np.broadcast_to(np.asarray(bound, float), space.shape or ()).ravel() for bound in (low, high)
    )
    if (high - low + 1).sum() > _MOST_CHOICES:
        raise UsageError(
            f"its actions, {space}, have over {_MOST_CHOICES:,} values. Wrap it to take a Box of floats."
        )
    counts = {"n": (high - low + 1).astype(int).tolist(), "start": low.astype(int).tolist()}
    return {"kind": "multi_discrete", **counts, "shape": list(space.shape or ()), "dtype": str(space.dtype)}


def _describe_actions(space: Space) -> Description:
    match space:
        case spaces.Discrete():
            return {"kind": "discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return _describe_integers(space, space.start, space.start + space.nvec.astype(np.int64) - 1)
        case spaces.MultiBinary():
            return _describe_integers(space, 0, 1)
        case spaces.Box() if space.dtype.kind != "f":
            return _describe_integers(space, space.low, space.high)
        case spaces.Box() if float(np.abs([space.low, space.high]).max()) >= _NO_BOUND:
            raise UsageError(
                f"its actions, {space}, cannot be scaled to [-1, 1]. Give them finite bounds, those of the "
                "range that is useful."
            )
        case spaces.Box():
            return {
                "kind": "box",
                "low": space.low.tolist(),
                "high": space.high.tolist(),
                "dtype": space.dtype.name,
            }
    raise UsageError(f"its actions are a {space}. Wrap it to take a Box, a Discrete or a MultiDiscrete.")


class Codec:
    """Built from plain data, so that a saved policy needs no environment."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.description = dict(description)
        seen = self._observations = Observations(description["observation"])
        action = self._action = description["action"]
        self.frames, self.channels = seen.frames, seen.channels
        masked = description.get("masked", False)
        if discrete := action["kind"] != "box":
            self._counts = np.atleast_1d(action["n"])
        else:
            self._low, self._high = np.array(action["low"]), np.array(action["high"])
            self._middle, self._reach = (self._high + self._low) / 2, (self._high - self._low) / 2
        action_size = int(self._counts.sum()) if discrete else self._low.size
        choices = tuple(action["n"]) if action["kind"] == "multi_discrete" else ()
        self.action_shape = (len(choices),) if choices else () if discrete else (action_size,)
        obs_size = seen.size + masked * action_size
        sizes = obs_size, action_size, discrete, seen.image, seen.frames or 1
        self.spaces = Spaces(*sizes, choices, masked, seen.spans, seen.brightest)

    @classmethod
    def of(
        cls,
        observations: Space,
        actions: Space,
        frames: int | None = None,
        masked: bool = False,
        channels: str | None = None,
    ) -> "Codec":
        """With `frames`, the observations hold images, of which the networks see that many at a time."""
        parts = {
            "observation": describe_observations(observations, frames, channels),
            "action": _describe_actions(actions),
        }
        return cls(parts | {"masked": True} if masked and parts["action"]["kind"] != "box" else parts)

    def flatten(self, observation: Any, previous: np.ndarray | None = None, mask: Any = None) -> np.ndarray:
        """`previous` is the result for the step before, which an episode's first step lacks."""
        flat = self._observations.flatten(observation, previous)
        if flat.size != self._observations.size:
            raise ValueError(
                f"expected one observation of {self._observations.size} numbers, got {flat.size}"
            )
        return np.append(flat, self._allowed(mask)) if self.spaces.masked else flat

    def rows_of(self, batch: Any, masks: Any) -> list[tuple[Any, Any]] | None:
        """Each row's observation and mask. None if `batch` is one observation."""
        space = self.description["observation"]
        if (count := rows_in(space, batch)) is None:
            return None
        return [(observation_at(space, batch, n), mask) for n, mask in enumerate(masks_by_row(masks, count))]

    def flatten_rows(
        self, batch: Any, previous: Sequence[np.ndarray | None] | None, masks: Any
    ) -> np.ndarray:
        """As `flatten` for each row, and for Boxes all at once."""
        if not (self.frames or self.spaces.masked) and (
            boxes := boxes_in(self.description["observation"], batch)
        ):
            flat = np.concatenate([box.reshape(len(box), -1) for box in boxes], 1, dtype=np.float32)
            if flat.shape[1] == self._observations.size:
                return flat
        if (rows := self.rows_of(batch, masks if self.spaces.masked else None)) is None:
            raise TaskFailed("the task's observations do not have the shape of its single_observation_space")
        earlier = previous or [None] * len(rows)
        return np.array(
            [self.flatten(own, before, mask) for (own, mask), before in zip(rows, earlier, strict=True)]
        )

    def _allowed(self, mask: Any) -> np.ndarray:
        """Where nothing is allowed, as often at an episode's end, everything is."""
        size = self.spaces.action_size
        flat = np.ones(size) if mask is None else np.concatenate([np.ravel(part) for part in mask])
        if flat.size != size:
            raise ValueError(
                f"expected an action mask of {size} entries, one for each choice, got {flat.size}"
            )
        parts = self._by_part(flat != 0)
        return np.concatenate([part if part.any() else ~part for part in parts], dtype=np.float32)

    def _by_part(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self._counts.cumsum()[:-1])

    def forbids(self, obs: np.ndarray, action: np.ndarray) -> bool:
        parts = self._by_part(self.spaces.mask_of(obs))
        return not all(part[int(choice)] for part, choice in zip(parts, action.ravel(), strict=True))

    def to_env_units(self, action: np.ndarray) -> Any:
        own = self._action
        if self.spaces.choices:
            return (own["start"] + action).reshape(own["shape"]).astype(own["dtype"])
        if self.spaces.discrete:
            return own["start"] + int(action.item())
        return self._scaled(action.reshape(self._low.shape))

    def rows_to_env_units(self, actions: np.ndarray) -> np.ndarray:
        own = self._action
        if not self.spaces.discrete:
            return self._scaled(actions.reshape(-1, *self._low.shape))
        return (own["start"] + actions).reshape(-1, *own.get("shape", ())).astype(own.get("dtype", np.int64))

    def _scaled(self, action: np.ndarray) -> np.ndarray:
        scaled = self._middle + self._reach * action
        return np.minimum(np.maximum(scaled, self._low), self._high).astype(self._action["dtype"])

    def clipped_to(self, space: spaces.Box) -> "Codec":
        """With the same scale, for a task whose continuous actions have other bounds."""
        other = copy.copy(self)
        other._low, other._high = (np.clip(bound, space.low, space.high) for bound in (self._low, self._high))
        return other

    def from_env_units(self, action: Any) -> np.ndarray:
        """One action as a vector: within [-1, 1], or the index of each part's choice."""
        given = np.ravel(action).astype(float)
        if given.size != (size := math.prod(self.action_shape)):
            raise ValueError(f"expected one action of {size} numbers, got {given.size}")
        if not self.spaces.discrete:
            reach = np.where(self._reach, self._reach, 1).ravel()
            return ((given - self._middle.ravel()) / reach).astype(np.float32)
        index = given - self._action["start"]
        if not all(choice in range(count) for choice, count in zip(index, self._counts, strict=True)):
            raise ValueError(f"expected one of the task's actions, got {action!r}")
        return index.astype(np.int64)

    def random_action(self, generator: np.random.Generator, obs: np.ndarray) -> np.ndarray:
        if self.spaces.masked:
            allowed = map(np.flatnonzero, self._by_part(self.spaces.mask_of(obs)))
            return np.reshape([generator.choice(part) for part in allowed], self.action_shape)
        if self.spaces.discrete:
            return np.asarray(generator.integers(self.spaces.choices or self.spaces.action_size))
        return generator.uniform(-1, 1, self.spaces.action_size).astype(np.float32)
