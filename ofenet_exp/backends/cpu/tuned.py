"""Giving the parts of any agent their fast forms."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import _has_any_global_hook

from ofenet_exp.backends.cpu import passes
from ofenet_exp.backends.cpu.descent import KernelOptimizer, is_packed
from ofenet_exp.backends.cpu.forms import FastMethod, NoForm, has_form, layers_of
from ofenet_exp.backends.cpu.layers import Layer
from ofenet_exp.backends.cpu.native import kernels
from ofenet_exp.backends.cpu.replay.methods import Replayed
from ofenet_exp.basics.owners import is_users
from ofenet_exp.nets.ensemble import CriticEnsemble, Lesson
from ofenet_exp.nets.gaussian import Squash
from ofenet_exp.nets.heads import Scalar
from ofenet_exp.nets.q_network import QNetwork

# A layer by itself repays its node of autograd only from about so many entries of its input.
LEAST_ALONE = 2**12
# Critics are fitted together until their weights, gradients and activations reach about this size.
STACK_BYTES = 800_000
_numbers = functools.cache(torch.arange)


def _layers_for(module: nn.Module, inputs: Sequence[Any], *arguments: Any) -> list[Layer]:
    """There are none where this call has to take autograd."""
    for x in inputs:
        if not (type(x) is Tensor and x.dtype is torch.float32 and x.dim() == 2 and x.is_cpu and x.numel()):
            return []
    is_transformed = torch._C._are_functorch_transforms_active() or torch.compiler.is_compiling()
    if is_transformed or torch.is_autocast_enabled("cpu") or _has_any_global_hook():
        return []
    try:
        return layers_of(module, *arguments)
    except NoForm:
        return []


def _count_of(critics: CriticEnsemble) -> int:
    return critics._modules["weights"]._parameters["0"].shape[0]  # type: ignore[union-attr]


def _with_packed_rows(x: Tensor) -> Tensor:
    return x if x.stride(1) == 1 else x.contiguous()


class _Forward(FastMethod):
    def __call__(self, *inputs: Tensor, **named: Any) -> Any:
        if not named and (layers := _layers_for(self.module, inputs)) and self.suits(*inputs):
            return passes.run(layers, self.module, list(map(_with_packed_rows, inputs)))
        return self.plain(*inputs, **named)

    def suits(self, *inputs: Tensor) -> bool:
        return bool(self.module._modules) or inputs[0].numel() >= LEAST_ALONE


class _SquashForward(_Forward):
    def suits(self, *inputs: Tensor) -> bool:
        (rows, width), noise = inputs[0].shape, inputs[1]
        return noise.shape == (rows, width / 2) and not noise.requires_grad


class _QForward(FastMethod):
    def __call__(self, z: Tensor, with_noise: bool = True) -> Tensor:
        if not (layers := _layers_for(self.module, [z])):
            return self.plain(z, with_noise)
        return passes.run(layers, self.module, [_with_packed_rows(z)]).unflatten(-1, self.module.shape)


class _EnsembleForward(FastMethod):
    def __call__(self, x: Tensor, members: Tensor | slice | None = None) -> Tensor:
        chosen = None if members is None else _numbers(_count_of(self.module))[members].contiguous()
        if not (layers := _layers_for(self.module, [x], chosen)):
            return self.plain(x, members)
        return passes.run(layers, self.module, [_with_packed_rows(x)], members).squeeze(-1)


class _Fit(FastMethod):
    """A few critics at a time take their whole step while they are in the cache, and keep no `grad`."""

    def __call__(self, x: Tensor, target: Tensor, lesson: Lesson) -> Tensor:
        optimizer: Any = lesson.optimizer
        has_kernel = type(optimizer) is KernelOptimizer and optimizer.uses_kernel
        is_plain = has_kernel and type(lesson.head) is Scalar and lesson.projection == "none"
        is_data = target.shape == x.shape[:1] and not (x.requires_grad or target.requires_grad)
        layers = _layers_for(self.module, [x]) if is_plain and is_data and is_packed(target) else []
        weights = passes.parameters_of(layers)
        following: list[Any] = [None] * len(weights)
        if lesson.followers is not None:
            following = passes.parameters_of(_layers_for(lesson.followers, [x]))
        fits = lesson.followers is None or [w.shape for w in following] == [w.shape for w in weights]
        is_whole = layers and fits and set(weights) == set(optimizer.parameters)
        if not is_whole or any(weight._backward_hooks or not weight.requires_grad for weight in weights):
            return self.plain(x, target, lesson)
        x, loss, count = _with_packed_rows(x), torch.zeros(()), weights[0].shape[0]
        floats = 2 * sum(w.numel() + x.shape[0] * w.shape[0] * w.shape[1] * (w.dim() == 3) for w in weights)
        stacks = min(count, -(-4 * floats // STACK_BYTES))
        for first, members in _stacks(count, stacks):
            for layer in layers:
                layer.members = members
            kernels.squared_error((1 / count, values := passes.forward(layers, x), target, loss))
            rows = zip(weights, passes.backward(layers, values, True, None)[1], following, strict=True)
            optimizer.descend(rows, lesson.lr_share, tau=lesson.tau, members=(first, members.shape[0]))
        return loss


@functools.cache
def _stacks(count: int, stacks: int) -> list[tuple[int, Tensor]]:
    return [(int(members[0]), members) for members in torch.arange(count).tensor_split(stacks)]


_FORWARDS = {Squash: _SquashForward, QNetwork: _QForward, CriticEnsemble: _EnsembleForward}


def tune(network: nn.Module) -> None:
    """Its weights, and their names, stay as they are."""
    for module in filter(has_form, network.modules()):
        vars(module)["forward"] = _FORWARDS.get(type(module), _Forward)(module, module.forward)
        if type(module) is CriticEnsemble:
            vars(module)["fit"] = _Fit(module, module.fit)
    has_users = any(is_users(type(module)) for module in network.modules())
    for module in network.modules():
        for name in getattr(module, "replayed", ()):
            if not is_users(getattr(module, name)):
                vars(module)[name] = Replayed(module, getattr(module, name), has_users)
