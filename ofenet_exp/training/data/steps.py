"""What every kind of data is read as."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

_NUMBERS_AT_ONCE = 2**19


class Steps(NamedTuple):
    """Successive steps in the task's own units, under D4RL's keys. The leading axis is the steps."""

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: Any
    terminals: np.ndarray
    timeouts: np.ndarray
    masks: tuple[np.ndarray, np.ndarray] | None = None  # before and after, if the observations lack them


@dataclass(frozen=True)
class Data:
    """A misfit raises a `UsageError` whose subject is "it", for the caller to name."""

    count: int
    pieces: Callable[[], Iterator[Steps]]
    # What it tells of its task, if anything:
    env_id: str | None = None
    action_repeat: int | None = None
    action_bounds: tuple[Any, Any] | None = None
    shaped_by: Mapping[str, Any] = field(default_factory=dict)  # the settings that its rewards have passed
    wrappers: list[Any] | None = None


def steps_at_once(numbers_in_a_step: int) -> int:
    """So few that their copies take little memory."""
    return max(1, _NUMBERS_AT_ONCE // numbers_in_a_step)
