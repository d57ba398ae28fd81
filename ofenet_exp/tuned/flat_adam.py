"""Adam as one fused step over flat storage, with the same stored state as torch's."""

import ctypes
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.nets.optimizer import Optimizer
from ofenet_exp.tuned import native

# Gives the view of flat storage that stands for each parameter, in the optimiser's order.
Carve = Callable[[Tensor], Sequence[Tensor]]
_OPTIONS = {"lr", "betas", "eps", "weight_decay", "decoupled_weight_decay"}
_NORM_EPS = 1e-6  # as in torch's clip_grad_norm_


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


def clip(gradient: Tensor, max_norm: float | None) -> None:
    if max_norm:
        values = gradient.numpy()
        if (norm := math.sqrt(np.vdot(values, values)) + _NORM_EPS) > max_norm:
            values *= max_norm / norm


class _Adam(native.Arguments):
    _fields_ = (
        *native.fields(ctypes.c_void_p, "weights gradient mean square steps target"),
        *native.fields(ctypes.c_ssize_t, "size decoupled"),
        *native.fields(ctypes.c_double, "lr beta1 beta2 eps weight_decay tau"),
    )


class FlatAdam:
    """Takes over an optimiser's parameters. Storage that no parameter uses stays zero."""

    def __init__(self, optimizer: Optimizer, shape: Sequence[int], carve: Carve) -> None:
        self.weights, self._mean, self._square = (torch.zeros(tuple(shape)) for _ in range(3))
        self._carve, self._steps = carve, torch.zeros(())
        adopt(optimizer.parameters, carve(self.weights))
        options = optimizer.options
        self._decoupled = bool(optimizer.kind is torch.optim.AdamW or options.get("decoupled_weight_decay"))
        self._options = {name: options[name] for name in ("lr", "eps", "weight_decay")}
        self._options["beta1"], self._options["beta2"] = options["betas"]
        self._count, self._full_lr = self._steps.numpy(), options["lr"]
        self._kernel_arguments: list[_Adam] = []
        optimizer.engine = self

    def begin_step(self, lr_share: float | None = None) -> None:
        self._count[()] += 1
        if lr_share is not None:
            self._options["lr"] = lr_share * self._full_lr
            for arguments in self._kernel_arguments:
                arguments.lr = self._options["lr"]

    def stepper(
        self, gradient: Tensor, part: slice = slice(None), target: Tensor | None = None, tau: float = 0.0
    ) -> Callable[[], object]:
        """A function that applies `gradient`, as it then is, to this part, and moves `target` after it."""
        tensors = {"weights": self.weights[part], "gradient": gradient}
        tensors |= {"mean": self._mean[part], "square": self._square[part]}
        if library := native.library():
            sizes = {"size": gradient.numel(), "decoupled": self._decoupled}
            arguments = _Adam(**tensors, **sizes, **self._options, steps=self._steps, target=target, tau=tau)
            self._kernel_arguments.append(arguments)
            return arguments.bind(library.adam_step)
        fused = torch._fused_adamw_ if self._decoupled else torch._fused_adam_
        lists: list[Any] = [*([tensor] for tensor in tensors.values()), [], [self._steps]]

        def step() -> None:
            fused(*lists, **self._options, amsgrad=False, maximize=False)
            if target is not None:
                target.lerp_(tensors["weights"], tau)

        return step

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
