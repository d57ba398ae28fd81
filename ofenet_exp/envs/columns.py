"""A codec's work on whole arrays of steps, in both directions. Each array's leading axis is the steps."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.envs.batches import parts_of
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.observations import Description, channels_are_last

_SLACK = 1.01  # of an action's reach, for rounding


def width_of(space: Description) -> int:
    if "parts" in space:
        return sum(map(width_of, parts_of(space).values()))
    return math.prod(space["shape"]) if "shape" in space else int(np.sum(space["n"]))


def shaped(values: Any, shape: Any, name: str) -> np.ndarray:
    """As [steps, *shape]. A step's numbers may also lie flat, or have further axes of length one."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        held = values.dtype if isinstance(values, np.ndarray) else f"a {type(values).__name__}"
        raise UsageError(f"its {name} hold {held}, where the task has an array of numbers")
    given, wanted = ([length for length in each if length != 1] for each in (values.shape[1:], shape))
    if given not in (wanted, [math.prod(shape)]):
        raise UsageError(f"its {name} have the shape {values.shape[1:]}, and the task's have {tuple(shape)}")
    return values.reshape(len(values), *shape)


def _choices(space: Description, values: Any, name: str) -> np.ndarray:
    """Each part's index."""
    values = shaped(values, space.get("shape", np.shape(space["n"])), name).reshape(len(values), -1)
    index = values.astype(float) - np.ravel(space["start"])
    if (odd := ~((index >= 0) & (index < np.ravel(space["n"])) & (np.floor(index) == index))).any():
        raise UsageError(f"its {name} hold {values[odd][0]}, which is none of the task's")
    return index.astype(np.int64)


def _checked(space: Description, values: Any, name: str) -> Any:
    if "parts" not in space:
        return shaped(values, space["shape"] if "shape" in space else np.shape(space["n"]), name)
    if isinstance(values, np.ndarray):
        return unflattened(space, shaped(values, [width_of(space)], f"flat {name}"))
    given = values if isinstance(values, Mapping) else dict(enumerate(values))
    given, parts = {str(key): part for key, part in given.items()}, parts_of(space)
    if set(given) != set(map(str, parts)):
        raise UsageError(f"its {name} have the parts {sorted(given)}, and the task's have {list(parts)}")
    return {key: _checked(part, given[str(key)], f"{name}/{key}") for key, part in parts.items()}


def _flattened(space: Description, values: Any, name: str) -> np.ndarray:
    if "parts" in space:
        parts = parts_of(space).items()
        return np.hstack([_flattened(part, values[key], f"{name}/{key}") for key, part in parts])
    if "shape" in space:
        return values.reshape(len(values), -1).astype(np.float32, copy=False)
    counts, flat = np.ravel(space["n"]), np.zeros((len(values), width_of(space)), np.float32)
    np.put_along_axis(flat, _choices(space, values, name) + counts.cumsum() - counts, 1, axis=1)
    return flat


def unflattened(space: Description, flat: np.ndarray) -> Any:
    if parts := parts_of(space):
        columns = np.split(flat, np.cumsum(list(map(width_of, parts.values())))[:-1], axis=1)
        values = map(unflattened, parts.values(), columns)
        return dict(zip(parts, values, strict=True)) if space["kind"] == "dict" else tuple(values)
    if "shape" in space:
        return flat.reshape(len(flat), *space["shape"])
    index = np.column_stack([part.argmax(1) for part in np.split(flat, np.cumsum(space["n"])[:-1], axis=1)])
    return index.reshape(len(flat), *np.shape(space["n"])) + space["start"]


class Columns:
    """A misfit raises a `UsageError` that begins with "its", for the caller to say whose."""

    def __init__(self, codec: Codec) -> None:
        self._codec, self._spaces = codec, codec.spaces
        space = self._space = codec.description["observation"]
        self._action = codec.description["action"]
        # By key, or None for the whole: the images, which lead a flat observation, and the rest.
        parts = parts_of(space) or {None: space}
        self._images = {key: parts[key] for key in space.get("images", parts) if codec.frames}
        self.vectors = {key: part for key, part in parts.items() if key not in self._images}

    def span(self, key: Any) -> slice:
        """Of one of the `vectors`, in a flat observation."""
        before = list(self.vectors.values())[: list(self.vectors).index(key)]
        start = self._spaces.pixels + sum(map(width_of, before))
        return slice(start, start + width_of(self.vectors[key]))

    def flatten(self, values: Any, name: str) -> np.ndarray:
        """With the newest frame alone in place of a stack, and without a mask."""
        values = _checked(self._space, values, name)
        if not self._images:
            return _flattened(self._space, values, name)
        columns = []
        for key, image in self._images.items():
            pictures = values if key is None else values[key]
            if pictures.dtype != np.uint8:
                raise UsageError(f"its {name} hold images of {pictures.dtype}, and the task's are uint8")
            is_last = channels_are_last(image["shape"], self._codec.channels)
            columns.append((np.moveaxis(pictures, 3, 1) if is_last else pictures).reshape(len(pictures), -1))
        columns += [_flattened(part, values[key], f"{name}/{key}") for key, part in self.vectors.items()]
        return np.concatenate(columns, 1, dtype=np.float32)

    def unflatten(self, flat: np.ndarray) -> Any:
        """From observations as the networks have them, with their whole stacks."""
        values = {key: unflattened(part, flat[:, self.span(key)]) for key, part in self.vectors.items()}
        start = self._spaces.pixels - self._spaces.pixels // self._spaces.frames
        for key, image in self._images.items():
            shape, pictures = image["shape"], flat[:, start : (start := start + width_of(image))]
            if channels_are_last(shape, self._codec.channels):
                pictures = np.moveaxis(pictures.reshape(-1, shape[2], *shape[:2]), 1, 3)
            values[key] = pictures.reshape(-1, *shape).astype(np.uint8)
        if None in values:
            return values[None]
        return values if self._space["kind"] == "dict" else tuple(values[key] for key in sorted(values))

    def masks(self, given: Any) -> np.ndarray:
        """Where nothing is allowed, everything is, as the codec has it."""
        allowed = shaped(given, [self._spaces.action_size], "action masks") != 0
        parts = np.split(allowed, np.cumsum(self._action["n"])[:-1], axis=1)
        return np.hstack([part | ~part.any(1, keepdims=True) for part in parts])

    def _scale(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array(self._action["low"]), np.array(self._action["high"])
        return (high + low) / 2, (high - low) / 2

    def from_env_units(self, actions: Any) -> np.ndarray:
        if self._spaces.discrete:
            return _choices(self._action, actions, "actions")
        middle, reach = self._scale()
        scaled = ((actions := shaped(actions, middle.shape, "actions")) - middle) / np.where(reach, reach, 1)
        if (odd := ~(abs(scaled) <= _SLACK)).any():
            raise UsageError(
                f"its actions hold {actions[odd][0]:g}, and the task's lie between {self._action['low']} and "
                f"{self._action['high']}. Give them in the task's units, clipped if the task clips them"
            )
        return scaled.clip(-1, 1).reshape(len(scaled), -1).astype(np.float32)
