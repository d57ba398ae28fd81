"""Between an environment's own spaces and the networks' flat float32 vectors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ofenet_exp.errors import UsageError
from ofenet_exp.interfaces import Spaces

Description = dict[str, Any]


class NoImages(UsageError):
    """Frames were asked of a task whose observations are no images; the message says what they are."""


def _describe(space: Space) -> Description:
    match space:
        case spaces.Box() | spaces.MultiBinary():
            return {"kind": "box", "shape": [int(length) for length in space.shape]}
        case spaces.Discrete():
            return {"kind": "discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"kind": "multi_discrete", "n": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.Dict():
            return {"kind": "dict", "parts": [[key, _describe(part)] for key, part in space.items()]}
        case spaces.Tuple():
            return {"kind": "tuple", "parts": [_describe(part) for part in space]}
    raise UsageError(f"its observations hold a {space}, which has no fixed size. Wrap it to give a Box.")


def _describe_image(space: Space, frames: int) -> Description:
    if not (isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) in (2, 3)):
        raise NoImages(f"a {type(space).__name__} of shape {space.shape} and type {space.dtype}")
    return {**_describe(space), "kind": "image", "frames": frames}


def _rebuild(description: Description) -> Space:
    match description["kind"]:
        case "box" | "image":
            return spaces.Box(-np.inf, np.inf, tuple(description["shape"]), np.float32)
        case "discrete":
            return spaces.Discrete(description["n"], start=description["start"])
        case "multi_discrete":
            return spaces.MultiDiscrete(description["n"], start=description["start"])
        case "dict":
            return spaces.Dict([(key, _rebuild(part)) for key, part in description["parts"]])
    return spaces.Tuple(_rebuild(part) for part in description["parts"])


def _describe_actions(space: Space) -> Description:
    if isinstance(space, spaces.Discrete):
        return _describe(space)
    if not isinstance(space, spaces.Box) or space.dtype.kind != "f":
        raise UsageError(f"its actions are a {space}. Wrap it to take a Box of floats, or a Discrete.")
    if not space.is_bounded():
        raise UsageError(f"its actions, {space}, cannot be scaled to [-1, 1]. Give them finite bounds.")
    return {"kind": "box", "low": space.low.tolist(), "high": space.high.tolist(), "dtype": space.dtype.name}


class Codec:
    """Built from plain data, so that a saved policy needs no environment."""

    def __init__(self, description: Mapping[str, Description]) -> None:
        self.description = dict(description)
        self._observations = _rebuild(description["observation"])
        action = description["action"]
        discrete = action["kind"] == "discrete"
        if discrete:
            self._first_action = action["start"]
        else:
            self._low, self._high = np.array(action["low"]), np.array(action["high"])
            self._middle, self._reach = (self._high + self._low) / 2, (self._high - self._low) / 2
            self._dtype = np.dtype(action["dtype"])
        action_size = action["n"] if discrete else self._low.size
        self.frames: int | None = description["observation"].get("frames")
        self._size, depth = spaces.flatdim(self._observations), self.frames or 1
        shape = tuple(description["observation"]["shape"]) if self.frames else ()
        # The channels are taken to be the shorter of the two outer axes.
        self._channels_last = len(shape) == 3 and shape[2] <= shape[0]
        image = (shape[2], *shape[:2]) if self._channels_last else (1, *shape) if len(shape) == 2 else shape
        self.spaces = Spaces(depth * self._size, action_size, discrete, image, depth)

    @classmethod
    def of(cls, observation_space: Space, action_space: Space, frames: int | None = None) -> "Codec":
        """With `frames`, the observations are images, of which the networks see that many at a time."""
        observation = _describe_image(observation_space, frames) if frames else _describe(observation_space)
        return cls({"observation": observation, "action": _describe_actions(action_space)})

    def flatten(self, observation: Any, previous: np.ndarray | None = None) -> np.ndarray:
        """`previous` is the result for the step before, which an episode's first step lacks."""
        flat = np.asarray(spaces.flatten(self._observations, observation), dtype=np.float32)
        if flat.size != self._size:
            raise ValueError(f"expected one observation of {self._size} numbers, got {flat.size}")
        if not self.frames:
            return flat
        if self._channels_last:
            flat = flat.reshape(-1, self.spaces.image[0]).T.ravel()
        return np.tile(flat, self.frames) if previous is None else np.append(previous[self._size :], flat)

    def to_env_units(self, action: np.ndarray) -> Any:
        if self.spaces.discrete:
            return self._first_action + int(action.item())
        scaled = self._middle + self._reach * action.reshape(self._low.shape)
        return np.minimum(np.maximum(scaled, self._low), self._high).astype(self._dtype)

    def random_action(self, generator: np.random.Generator) -> np.ndarray:
        if self.spaces.discrete:
            return np.asarray(generator.integers(self.spaces.action_size))
        return generator.uniform(-1, 1, self.spaces.action_size).astype(np.float32)
