"""Learning in training mode and acting in eval mode, as dropout and batch norm need."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from torch import nn

from ofenet_exp.basics.errors import UsageError


def settled(extractor: Any) -> Any:
    """Once it is built, it is in eval mode except while it learns."""
    extractor.adopt_new_parameters()
    parts = extractor.named_modules()
    extractor.held_in_eval = [name for name, part in parts if extractor.training and not part.training]
    return extractor.eval()


def modules_of(root: nn.Module) -> list[Any]:
    """Several times as quick as `root.modules()`, and a step asks often."""
    found: list[Any] = [root]
    for module in found:
        found += filter(lambda part: part is not None, module._modules.values())
    return found


@contextlib.contextmanager
def in_mode(module: nn.Module, training: bool) -> Iterator[None]:
    """Each submodule gets its own mode back afterwards."""
    parts = modules_of(module)
    before: list[Any] = [(own, own["training"]) for own in map(vars, parts)]
    kinds: Any = set(map(type, parts))
    if any(kind.train is not nn.Module.train for kind in kinds):
        module.train(training)
    else:
        for own, _ in before:
            own["training"] = training
    for name in vars(module).get("held_in_eval", ()):
        module.get_submodule(name).training = False
    try:
        yield
    finally:
        for own, mode in before:
            own["training"] = mode


def learning_in_training_mode(update: Callable[..., Any]) -> Callable[..., Any]:
    """Around an extractor's `update`, which users' agents call directly."""

    @functools.wraps(update)
    def wrapped(extractor: Any, batch: Any, *arguments: Any, **options: Any) -> Any:
        if extractor.sequence_length and batch.reward.dim() < 2:
            raise UsageError(
                "the extractor asks for sequences, and the agent gave it single steps. In the agent, call "
                "buffer.sample_for_extractor(extractor.batch_size, extractor.sequence_length)"
            )
        with in_mode(extractor, training=True):
            return update(extractor, batch, *arguments, **options)

    return wrapped
