"""Adam and RMSprop as one step over flat storage, with the same stored state as torch's."""

import ctypes
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ofenet_exp.backends.cpu import native
from ofenet_exp.backends.cpu.scratch import fast_floats
from ofenet_exp.nets.optimizer import Optimizer

# Gives the view of flat storage that stands for each parameter, in the optimiser's order.
Carve = Callable[[Tensor], Sequence[Tensor]]
_NORM_EPS = 1e-6  # as in torch's clip_grad_norm_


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


class FlatOptimizer(Optimizer, ABC):
    """Its parameters are views of `weights`. Storage that no parameter uses stays zero."""

    known_options: ClassVar[tuple[str, ...]]  # any other must be off
    moments: ClassVar[tuple[str, ...]]  # under torch's names

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._steps, sizes = torch.zeros(()), [parameter.numel() for parameter in self.parameters]
        self._count, self._lr = self._steps.numpy(), self.options["lr"]
        self.lay_out([sum(sizes)], lambda flat: list(map(Tensor.view_as, flat.split(sizes), self.parameters)))

    def lay_out(self, shape: Sequence[int], carve: Carve) -> None:
        self.weights, self._carve = torch.zeros(tuple(shape)), carve
        self._moments = {name: torch.zeros(tuple(shape)) for name in self.moments}
        self._autograd: tuple[Tensor, Sequence[Tensor], Callable[[], object]] | None = None
        adopt(self.parameters, carve(self.weights))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.kind, self.options, self.parameters), self.state_dict()

    def __setstate__(self, stored: Mapping[str, Any]) -> None:
        self.load_state_dict(stored)

    @fast_floats
    def minimize(self, loss: Tensor, max_norm: float | None = None, lr_share: Any = 1.0) -> None:
        """Every parameter must have a part in the loss."""
        if self._autograd is None:
            gradient = torch.zeros_like(self.weights)
            self._autograd = gradient, self._carve(gradient), self.stepper(gradient)
        gradient, views, step = self._autograd
        torch._foreach_copy_(list(views), torch.autograd.grad(loss, self.parameters))
        clip(gradient, max_norm)
        self.begin_step(lr_share)
        step()

    def begin_step(self, lr_share: float = 1.0) -> None:
        self._count[()] += 1
        self._lr = lr_share * self.options["lr"]

    @abstractmethod
    def stepper(
        self, gradient: Tensor, part: slice = slice(None), target: Tensor | None = None, tau: float = 0.0
    ) -> Callable[[], object]:
        """A function that applies `gradient`, as it then is, to this part, and moves `target` after it."""

    def reset(self) -> None:
        self.load_state_dict({"state": {}})

    def state_dict(self) -> dict[str, Any]:
        views = zip(*map(self._carve, self._moments.values()), strict=True)
        state = {
            index: {"step": self._steps.clone(), **dict(zip(self.moments, moments, strict=True))}
            for index, moments in enumerate(views)
        }
        return {"state": state, "param_groups": [{"params": list(state)}]}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        for index, own in self.state_dict()["state"].items():
            entry = stored["state"].get(index, {})  # torch has none before its first step
            self._steps.copy_(entry.get("step", 0))
            for name in self.moments:
                own[name].copy_(entry.get(name, 0))


class FlatAdam(FlatOptimizer):
    known_options = ("lr", "betas", "eps", "weight_decay", "decoupled_weight_decay")
    moments = ("exp_avg", "exp_avg_sq")

    def stepper(
        self, gradient: Tensor, part: slice = slice(None), target: Tensor | None = None, tau: float = 0.0
    ) -> Callable[[], object]:
        given = self.options
        decoupled = bool(self.kind is torch.optim.AdamW or given.get("decoupled_weight_decay"))
        options = {"eps": given["eps"], "weight_decay": given["weight_decay"]}
        options["beta1"], options["beta2"] = given["betas"]
        tensors = {"weights": self.weights[part], "gradient": gradient}
        tensors |= {"mean": self._moments["exp_avg"][part], "square": self._moments["exp_avg_sq"][part]}
        if library := native.library():
            sizes = {"size": gradient.numel(), "decoupled": decoupled}
            arguments = _Adam(**tensors, **sizes, **options, steps=self._steps, target=target, tau=tau)
            kernel = arguments.bind(library.adam_step)

            def step_by_kernel() -> None:
                arguments.lr = self._lr
                kernel()

            return step_by_kernel
        fused = torch._fused_adamw_ if decoupled else torch._fused_adam_
        lists: list[Any] = [*([tensor] for tensor in tensors.values()), [], [self._steps]]

        def step() -> None:
            fused(*lists, **options, lr=self._lr, amsgrad=False, maximize=False)
            if target is not None:
                target.lerp_(tensors["weights"], tau)

        return step


class FlatRMSprop(FlatOptimizer):
    known_options = ("lr", "alpha", "eps")
    moments = ("square_avg",)

    def stepper(
        self, gradient: Tensor, part: slice = slice(None), target: Tensor | None = None, tau: float = 0.0
    ) -> Callable[[], object]:
        weights, square = self.weights[part], self._moments["square_avg"][part]
        root = torch.empty_like(gradient)
        alpha, eps = self.options["alpha"], self.options["eps"]

        def step() -> None:
            square.mul_(alpha).addcmul_(gradient, gradient, value=1 - alpha)
            weights.addcdiv_(gradient, torch.sqrt(square, out=root).add_(eps), value=-self._lr)
            if target is not None:
                target.lerp_(weights, tau)

        return step


def flat_kind(kind: type, options: Mapping[str, Any]) -> type[FlatOptimizer] | None:
    """None where only torch's own optimiser will do."""
    if kind not in (torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop):
        return None
    flat = FlatRMSprop if kind is torch.optim.RMSprop else FlatAdam
    plain = not any(value for name, value in options.items() if name not in flat.known_options)
    return flat if plain and options["eps"] else None  # without an epsilon, unused storage would give 0 / 0


def rearranged(optimizer: object, shape: Sequence[int], carve: Carve) -> FlatOptimizer:
    """The optimiser, with its parameters and moments moved to where hand-written gradients want them."""
    assert isinstance(optimizer, FlatOptimizer)
    stored = optimizer.state_dict()
    optimizer.lay_out(shape, carve)
    optimizer.load_state_dict(stored)
    return optimizer
