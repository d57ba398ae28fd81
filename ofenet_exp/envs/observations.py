"""From an environment's observations to flat float32 vectors: any frames first, and then the rest."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ofenet_exp.basics.errors import TaskFailed, UsageError

Description = dict[str, Any]
_FEW_CHANNELS = 4


class NoImages(UsageError):
    """Frames were asked of a task whose observations hold no images; the message says what they are."""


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


def is_image(space: Space | None) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) in (2, 3)


def _parts(space: Space) -> dict[Any, Space]:
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    return dict(enumerate(space)) if isinstance(space, spaces.Tuple) else {}


def _spans(space: Space, start: int = 0, prefix: str = "") -> Iterator[tuple[str, int, int]]:
    """A nested part's name is its keys, joined by dots."""
    for key, part in _parts(space).items():
        yield f"{prefix}{key}", start, (stop := start + spaces.flatdim(part))
        yield from _spans(part, start, f"{prefix}{key}.")
        start = stop


def _shorter_end(shape: Sequence[int]) -> str:
    return "last" if shape[2] <= shape[0] else "first"


def channels_are_last(shape: Sequence[int], channels: str | None) -> bool:
    """Without `channels`, they are the shorter of the two outer axes."""
    return len(shape) == 3 and (channels or _shorter_end(shape)) == "last"


def _channels_first(image: np.ndarray, channels: str | None) -> np.ndarray:
    if channels_are_last(image.shape, channels):
        return image.transpose(2, 0, 1)
    return image.reshape(-1, *image.shape[-2:])


def _evident_channels(shapes: Sequence[Sequence[int]]) -> str | None:
    """They lie beside two equal sides, or are the one end that is short. None where the shorter end is it."""
    found = []
    for first, middle, last in shapes:
        signs = [(middle == last, middle == first), (first <= _FEW_CHANNELS, last <= _FEW_CHANNELS)]
        found.append(next(("first" if a else "last" for a, b in signs if a != b), "unknown"))
    if found == list(map(_shorter_end, shapes)):
        return None
    if len(set(found)) > 1 or "unknown" in found:
        raise UsageError(
            f"the shape {' and '.join(map(str, shapes))} does not tell which axis holds an image's channels. "
            "Add extractor.channels=first or extractor.channels=last."
        )
    return found[0]


def describe_observations(space: Space, frames: int | None, channels: str | None = None) -> Description:
    if not frames:
        return _describe(space)
    parts = {None: space} if is_image(space) else _parts(space)
    images: dict[Any, Any] = {key: part for key, part in parts.items() if is_image(part)}
    if not images:
        plain = f"a {type(space).__name__} of shape {space.shape} and type {space.dtype}"
        raise NoImages(str(space) if _parts(space) else plain)
    if channels == "auto":
        channels = _evident_channels([part.shape for part in images.values() if len(part.shape) == 3])
    bounds = [_channels_first(part.high, channels) for part in images.values()]
    if len({bound.shape[1:] for bound in bounds}) > 1:
        raise UsageError(f"its images differ in size: {images}. Wrap it to give them one height and width.")
    brightest = [max(1, int(channel.max())) for bound in bounds for channel in bound]
    description = {**_describe(space), "frames": frames}
    description |= {"kind": "image"} if is_image(space) else {"images": list(images)}
    description |= {"brightest": brightest} if set(brightest) != {255} else {}
    return description | ({"channels": channels} if channels else {})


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


class Observations:
    """Several images count as the channels of one. Of what lies beside them, only the latest is seen."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        space = self._space = _rebuild(dict(description))
        self.frames: int | None = description.get("frames")
        self._keys, self.channels = description.get("images"), description.get("channels")
        self.brightest, self._has_choices = tuple(description.get("brightest", ())), _has_choices(space)
        parts = _parts(space) if self._keys else {None: space} if self.frames else {}
        self._images = {key: part.shape for key, part in parts.items() if key in (self._keys or parts)}
        self._others = {key: part for key, part in parts.items() if key not in self._images}
        shapes = [
            _channels_first(np.empty(shape or ()), self.channels).shape for shape in self._images.values()
        ]
        self.image = (sum(shape[0] for shape in shapes), *shapes[0][1:]) if shapes else ()
        self._frame_size = int(np.prod(self.image)) if shapes else 0
        self.spans = () if self.frames else tuple(_spans(space))
        self.vector_size = spaces.flatdim(space) - self._frame_size
        self.size = (self.frames or 0) * self._frame_size + self.vector_size

    def flatten(self, observation: Any, previous: np.ndarray | None) -> np.ndarray:
        if self._has_choices:
            _check_choices(self._space, observation)
        if not self.frames:
            return _flat(self._space, observation)
        pictures = []
        for key, shape in self._images.items():
            picture = _as_picture(observation if key is None else observation[key])
            pictures.append(_channels_first(picture.reshape(shape or ()), self.channels).ravel())
        size = self._frame_size
        earlier = pictures * (self.frames - 1) if previous is None else [previous[size : self.frames * size]]
        others = [_flat(part, observation[key]) for key, part in self._others.items()]
        return np.concatenate([*earlier, *pictures, *others])


def _has_choices(space: Space) -> bool:
    is_choice = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    return is_choice or any(map(_has_choices, _parts(space).values()))


def _check_choices(space: Space, value: Any) -> None:
    """A one-hot vector would take a value outside the space for another."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        count = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        index = np.ravel(value) - np.ravel(space.start)
        if ((index < 0) | (index >= count) | (index % 1 != 0)).any():
            raise TaskFailed(f"the observation {value} lies outside its space, {space}. Widen the space")
    for key, part in _parts(space).items():
        _check_choices(part, value[key])


def _as_picture(value: Any) -> np.ndarray:
    """A replay buffer keeps it as bytes."""
    picture = np.asarray(value)
    if picture.dtype != np.uint8 and (odd := (picture < 0) | (picture > 255) | (picture % 1 > 0)).any():
        raise TaskFailed(f"an image holds {picture[odd][0]}, though its space is of uint8. Give it 0 to 255")
    return picture.astype(np.float32)


def _flat(space: Space, value: Any) -> np.ndarray:
    return np.asarray(spaces.flatten(space, value), dtype=np.float32)
