"""Learning in training mode and acting in eval mode, as dropout and batch norm need."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from torch import nn

from ofenet_exp.errors import UsageError


def settled(extractor: Any) -> Any:
    """Once it is built, it is in eval mode except while it learns."""
    parts = extractor.named_modules()
    extractor.held_in_eval = [name for name, part in parts if extractor.training and not part.training]
    return extractor.eval()


@contextlib.contextmanager
def in_mode(module: nn.Module, training: bool) -> Iterator[None]:
    """Each submodule gets its own mode back afterwards."""
    before = [(part, part.training) for part in module.modules()]
    module.train(training)
    for name in getattr(module, "held_in_eval", ()):
        module.get_submodule(name).training = False
    try:
        yield
    finally:
        for part, mode in before:
            part.training = mode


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
