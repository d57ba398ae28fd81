"""Buffers that a module has gained since some runs were stored."""

import functools
from typing import Any

from torch import Tensor, nn


def _fill_in(
    name: str, older: Tensor, module: nn.Module, state: dict[str, Any], prefix: str, *_: Any
) -> None:
    state.setdefault(prefix + name, older)


def add_later_buffer(module: nn.Module, name: str, value: Tensor, older: Tensor) -> None:
    """A checkpoint or a policy that lacks it gives it the value `older`."""
    module.register_buffer(name, value)
    module.register_load_state_dict_pre_hook(functools.partial(_fill_in, name, older))
