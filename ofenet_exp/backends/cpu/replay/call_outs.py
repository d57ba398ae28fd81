"""A user's function within a replayed method. It runs every time, and autograd differentiates it alone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from ofenet_exp.backends.cpu import passes
from ofenet_exp.backends.cpu.replay.tape import Tape
from ofenet_exp.errors import UsageError
from ofenet_exp.interfaces.modes import modules_of


def on_copies(
    function: Callable[..., Any], arguments: Any, tape: Tape | None = None, parameters: Sequence[Tensor] = ()
) -> Any:
    """So that it may keep or change them, and so that its gradients are summed as a replay sums them.

    Any `tape` is made void unless it gives one tensor, which depends only on them and on these parameters.
    """
    copies, start = tree_map_only(Tensor, Tensor.clone, arguments), torch.autograd._get_sequence_nr()
    seen, own = {None, *(getattr(x, "grad_fn", None) for x in tree_leaves(copies))}, set(parameters)
    nodes: list[Any] = [getattr(result := function(*copies), "grad_fn", None)]
    if tape is not None:
        tape.is_faithful &= type(result) is Tensor and not (result.is_leaf and result.requires_grad)
        for node in (node for node in nodes if node not in seen):
            seen.add(node)
            tape.is_faithful &= (
                node.variable in own if hasattr(node, "variable") else node._sequence_nr() >= start
            )
            nodes += [earlier for earlier, _ in node.next_functions]
    return result


class CallOut:
    """One call that gives one tensor, in the modes that it had when it was recorded."""

    def __init__(self, tape: Tape, owner: nn.Module, function: Callable[..., Tensor], arguments: Any) -> None:
        self._tape, self._function, self._with_gradient = tape, function, torch.is_grad_enabled()
        self._leaves, self._layout = tree_flatten(arguments)
        self._modes: list[Any] = [(own, own["training"]) for own in map(vars, modules_of(owner))]
        self._parameters = [weight for weight in owner.parameters() if weight.requires_grad]

    def record(self) -> Tensor:
        inputs = [leaf for leaf in self._leaves if isinstance(leaf, Tensor) and leaf.requires_grad]
        self._needs = [isinstance(leaf, Tensor) and leaf.requires_grad for leaf in self._leaves]
        return _Node.apply(self, *inputs, *self._parameters)

    def _call(self) -> Tensor:
        before = [(own, own["training"]) for own, _ in self._modes]
        pairs = list(zip(self._leaves, self._needs, strict=True))
        leaves = [x.detach().requires_grad_() if need else x for x, need in pairs]
        for own, mode in self._modes:
            own["training"] = mode
        try:
            with torch.set_grad_enabled(self._with_gradient):
                arguments = tree_unflatten(leaves, self._layout)
                self._result = on_copies(self._function, arguments, self._tape, self._parameters)
        finally:
            for own, mode in before:
                own["training"] = mode
        self._inputs = [x for x, need in zip(leaves, self._needs, strict=True) if need]
        return self._result.detach()

    def _forward_into(self, output: Tensor) -> None:
        if (result := self._call()).shape != output.shape:
            raise UsageError(f"{self._function.__qualname__} gave another shape. Add backend=autograd")
        output.copy_(result)

    def _gradients(self, gradient: Tensor, wanted: Sequence[Tensor]) -> Sequence[Tensor]:
        sources = [*self._inputs, *wanted]
        if not self._result.requires_grad:
            return list(map(torch.zeros_like, sources))
        with passes.only_for(wanted):
            return torch.autograd.grad(self._result, sources, gradient, materialize_grads=True)

    def _backward_into(self, outputs: list[Tensor], gradient: Tensor, wanted: Sequence[Tensor]) -> None:
        torch._foreach_copy_(outputs, list(self._gradients(gradient, wanted)))

    def forward(self) -> Tensor:
        with (tape := self._tape).paused():
            self._leaves = tape.held(self._leaves)
            output = tape.new_like(result := self._call()).copy_(result)
            tape.calls.append(partial(self._forward_into, tape.held(output)))
        return output

    def backward(self, gradient: Tensor) -> list[Tensor | None]:
        wanted = [weight for weight in self._parameters if passes.is_wanted(weight)]
        if not (wanted or self._inputs):
            return [None] * len(self._parameters)
        with (tape := self._tape).paused():
            found = [tape.new_like(each).copy_(each) for each in self._gradients(gradient, wanted)]
            tape.calls.append(partial(self._backward_into, tape.held(found), tape.held(gradient), wanted))
        of_weights = dict(zip(wanted, found[len(self._inputs) :], strict=True))
        return [*found[: len(self._inputs)], *map(of_weights.get, self._parameters)]


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(node: Any, call: CallOut, *tensors: Tensor) -> Tensor:
        node.call = call
        return call.forward()

    @staticmethod
    def backward(node: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, *node.call.backward(gradient)
