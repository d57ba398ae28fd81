"""What the writer and the reader both know of the values that they can keep."""

import datetime
import inspect
import pathlib
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

Node = Any  # a value as JSON
GENERATORS = (np.random.Generator, np.random.RandomState, torch.Generator, random.Random)
# Values whose text says all, and how to read it
FROM_TEXT: dict[type, Callable[[str], Any]] = {
    **{kind: kind for kind in (pathlib.PosixPath, torch.device, complex)},
    **{kind: kind.fromisoformat for kind in (datetime.datetime, datetime.date)},
    torch.dtype: lambda text: getattr(torch, text.removeprefix("torch.")),
}


class Unkeepable(Exception):
    """Its text is the name of the value's class."""


def has_state_dict(value: Any) -> bool:
    """Without asking the value, since a config's `__getattr__` answers to any name."""
    if isinstance(value, type) or type(value).__module__ in (
        "builtins",
        "collections",
    ):  # the most, and quickly
        return False
    return inspect.getattr_static(value, "state_dict", None) is not None


def named(name: str) -> Any:
    """A class or a function, among the modules that are imported already. None if there is none."""
    words = name.split(".")
    for length in range(len(words) - 1, 0, -1):
        found: Any = sys.modules.get(".".join(words[:length]))
        for word in words[length:]:
            found = getattr(found, word, None)
        if found is not None:
            return found
    return None


def generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)
