"""Adam as one fused step over flat storage, with the same stored state as torch's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ofenet_exp.nets.optimizer import Optimizer

# Gives the view of flat storage that stands for each parameter, in the optimiser's order.
Carve = Callable[[Tensor], Sequence[Tensor]]
_OPTIONS = {"lr", "betas", "eps", "weight_decay", "decoupled_weight_decay"}


def covers(optimizer: object) -> bool:
    return (
        isinstance(optimizer, Optimizer)
        and optimizer.kind in (torch.optim.Adam, torch.optim.AdamW)
        and not any(value for name, value in optimizer.options.items() if name not in _OPTIONS)
        and hasattr(torch, "_fused_adam_")
    )


def adopt(tensors: Iterable[Tensor], views: Sequence[Tensor]) -> None:
    """Move each tensor into its view, keeping its value and its place in its module."""
    for tensor, view in zip(tensors, views, strict=True):
        tensor.data = view.copy_(tensor.data)


class FlatAdam:
    """Takes over an optimiser's parameters. Storage that no parameter uses stays zero."""

    def __init__(self, optimizer: Optimizer, shape: Sequence[int], carve: Carve) -> None:
        self.weights, self._mean, self._square = (torch.zeros(tuple(shape)) for _ in range(3))
        self._carve, self._steps = carve, torch.zeros(())
        adopt(optimizer.parameters, carve(self.weights))
        options = optimizer.options
        decoupled = optimizer.kind is torch.optim.AdamW or options.get("decoupled_weight_decay")
        self._fused = torch._fused_adamw_ if decoupled else torch._fused_adam_
        beta1, beta2 = options["betas"]
        self._options = {name: options[name] for name in ("lr", "eps", "weight_decay")}
        self._options.update(beta1=beta1, beta2=beta2, amsgrad=False, maximize=False)
        self._count = self._steps.numpy()
        optimizer.engine = self

    def begin_step(self) -> None:
        self._count += 1

    def stepper(self, gradient: Tensor, part: slice = slice(None)) -> Callable[[], None]:
        """A function that applies `gradient`, as it then stands, to this part of the storage."""
        tensors = [self.weights[part]], [gradient], [self._mean[part]], [self._square[part]]
        return lambda: self._fused(*tensors, [], [self._steps], **self._options)

    def state_dict(self) -> dict[str, Any]:
        moments = zip(self._carve(self._mean), self._carve(self._square), strict=True)
        state = {
            index: {"step": self._steps.clone(), "exp_avg": mean, "exp_avg_sq": square}
            for index, (mean, square) in enumerate(moments)
        }
        return {"state": state, "param_groups": [{"params": list(state)}]}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        for index, own in self.state_dict()["state"].items():
            entry = stored["state"].get(index, {})  # torch has none before its first step
            self._steps.copy_(entry.get("step", 0))
            own["exp_avg"].copy_(entry.get("exp_avg", 0))
            own["exp_avg_sq"].copy_(entry.get("exp_avg_sq", 0))
