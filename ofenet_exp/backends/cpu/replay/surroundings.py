"""What a tape takes for granted, and a user's code could change: attributes, hooks and addresses."""

import functools
import inspect
import operator
from itertools import chain
from typing import Any

from torch import Tensor, nn

from ofenet_exp.basics.owners import is_built_in, is_users
from ofenet_exp.nets.ensemble import Members
from ofenet_exp.nets.optimizer import Optimizer

# The methods of a user's that a tape calls out to. Each gives one tensor. Any other makes the tape void.
_OF_NETWORKS, _OF_AGENTS = ("forward", "value", "target", "loss"), ("next_value", "actor_loss")
_HOOKS = (*_OF_NETWORKS, *_OF_AGENTS, "encode", "encode_action", "extra_loss")
_TABLES = ("_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks", "_backward_hooks")


def hooks_in(root: nn.Module) -> list[tuple[nn.Module, str]]:
    """A policy's `forward` is among them, and so is the choice of members, which is made in Python."""
    found = []
    for part in root.modules():
        methods = {name: getattr(type(part), name, None) for name in _HOOKS if name not in vars(part)}
        found += [(part, name) for name, own in methods.items() if inspect.isfunction(own) and is_users(own)]
        found += [(part, "some")] * (isinstance(part, Members) and not part.graphed)
    return found


@functools.cache
def _names_in_built_in_code(kind: type) -> set[str]:
    bases = filter(is_built_in, kind.__mro__)
    functions = [inspect.unwrap(f) for base in bases for f in vars(base).values() if inspect.isfunction(f)]
    return {"training", *_HOOKS, *(name for function in functions for name in function.__code__.co_names)}


class Surroundings:
    def __init__(self, root: nn.Module) -> None:
        parts = list(root.modules())
        optimizers = [each for part in parts for each in vars(part).values() if isinstance(each, Optimizer)]
        self._tables = [vars(part)[name] for part in parts for name in _TABLES]
        self._tables += [vars(each) for each in (*parts, *optimizers) if not is_users(type(each))]
        self._tables += [each.options for each in optimizers]
        # A user's own attributes are read only by their own code, which always runs.
        self._of_users = [(vars(p), [*_names_in_built_in_code(type(p))]) for p in parts if is_users(type(p))]  # type: ignore[arg-type]
        self._weights, self._buffers = list(root.parameters()), list(root.buffers())
        self._then = self._now()

    def _now(self) -> tuple[list[Any], list[Any]]:
        values = [*chain.from_iterable(map(dict.values, self._tables))]
        values += chain.from_iterable(map(own.get, names) for own, names in self._of_users)
        values += map(operator.attrgetter("_backward_hooks"), self._weights)
        addresses = [*map(Tensor.data_ptr, self._weights), *map(Tensor.data_ptr, self._buffers)]
        return values, [len(values), *addresses, *map(operator.attrgetter("requires_grad"), self._weights)]

    def have_changed(self) -> bool:
        values, numbers = self._now()
        return numbers != self._then[1] or not all(map(operator.is_, values, self._then[0]))
