"""A user's function within a replayed method. It runs every time, and autograd differentiates it alone."""

import itertools
from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ofenet_exp.backends.cpu import passes
from ofenet_exp.backends.cpu.replay.tape import Tape
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.interfaces.modes import modules_of


def leaves_of(arguments: Sequence[Any]) -> list[Any]:
    """An argument is a tensor, a named tuple of them, or a value that never changes."""
    return [leaf for each in arguments for leaf in (each if hasattr(each, "_fields") else [each])]


def mapped(change: Callable[[Tensor], Tensor], arguments: Sequence[Any]) -> list[Any]:
    return [
        type(x)._make(mapped(change, x))
        if hasattr(x, "_fields")
        else change(x)
        if isinstance(x, Tensor)
        else x
        for x in arguments
    ]


def on_copies(
    function: Any, arguments: Any, tape: Tape | None = None, parameters: Container[int] = ()
) -> Any:
    """So that it may keep or change them, and so that its gradients are summed as a replay sums them.

    Any `tape` is made void unless it gives one tensor, which depends only on them and on the parameters
    of these ids.
    """
    copies, start = mapped(Tensor.clone, arguments), torch.autograd._get_sequence_nr()
    seen = {None, *(getattr(x, "grad_fn", None) for x in leaves_of(copies))}
    nodes: list[Any] = [getattr(result := function(*copies), "grad_fn", None)]
    if tape is not None:
        tape.is_faithful &= type(result) is Tensor and (nodes[0] is not None or not result.requires_grad)
        for node in (node for node in nodes if node not in seen):
            seen.add(node)
            is_leaf = hasattr(node, "variable")
            tape.is_faithful &= id(node.variable) in parameters if is_leaf else node._sequence_nr() >= start
            nodes += [earlier for earlier, _ in node.next_functions]
    return result


class CallOut:
    """One call that gives one tensor, in the modes that it had when it was recorded."""

    def __init__(self, tape: Tape, owner: nn.Module, function: Callable[..., Tensor], arguments: Any) -> None:
        self._tape, self._function, self._with_gradient = tape, function, torch.is_grad_enabled()
        self._arguments = arguments
        self._modes: list[Any] = [(own, own["training"]) for own in map(vars, modules_of(owner))]
        self._parameters = [weight for weight in owner.parameters() if weight.requires_grad]
        self._own = set(map(id, self._parameters))

    def record(self) -> Tensor:
        self._needs = [isinstance(x, Tensor) and x.requires_grad for x in self._arguments]
        return _Node.apply(self, *itertools.compress(self._arguments, self._needs), *self._parameters)

    def _call(self) -> Tensor:
        switched = [own for own, mode in self._modes if own["training"] != mode]
        for own in switched:
            own["training"] ^= True
        try:
            with torch.set_grad_enabled(self._with_gradient):
                self._result = on_copies(self._function, self._arguments, self._tape, self._own)
        finally:
            for own in switched:
                own["training"] ^= True
        return self._result.detach()

    def _forward_into(self, output: Tensor) -> None:
        if (result := self._call()).shape != output.shape:
            raise UsageError(f"{self._function.__qualname__} gave another shape. Add backend=autograd")
        output.numpy()[...] = result.numpy()

    def _gradients(self, gradient: Tensor, wanted: Sequence[Tensor]) -> Sequence[Tensor]:
        sources = [*self._inputs, *wanted]
        if not self._result.requires_grad:
            return list(map(torch.zeros_like, sources))
        with passes.only_for(wanted):
            return torch.autograd.grad(self._result, sources, gradient, materialize_grads=True)

    def _backward_into(self, outputs: list[Tensor], gradient: Tensor, wanted: Sequence[Tensor]) -> None:
        for output, found in zip(outputs, self._gradients(gradient, wanted), strict=True):
            output.numpy()[...] = found.numpy()

    def forward(self) -> Tensor:
        with (tape := self._tape).paused():
            self._arguments = tape.held(self._arguments)
            self._inputs = [x.requires_grad_() for x in itertools.compress(self._arguments, self._needs)]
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
