"""A list of hand-worked layers as one node of autograd."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ofenet_exp.backends.cpu.layers import EVERY, Dense, Layer, Squash
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.interfaces.modes import in_mode

_wanted: set[int] | None = None  # the ids of the only parameters whose gradient this backward pass is for


@contextlib.contextmanager
def only_for(parameters: Iterable[Tensor]) -> Iterator[None]:
    """Around a backward pass, which then leaves out the work that these parameters do not need."""
    global _wanted
    before, _wanted = _wanted, set(map(id, parameters))
    try:
        yield
    finally:
        _wanted = before


def is_wanted(parameter: Tensor) -> bool:
    return _wanted is None or id(parameter) in _wanted


def parameters_of(layers: Sequence[Layer]) -> list[Tensor]:
    return [p for layer in layers for p in layer.parameters if p is not None]


def forward(layers: Sequence[Layer], *inputs: Tensor) -> Any:
    for layer in layers:
        inputs = (layer.forward(*inputs),)
    return inputs[0]


def backward(
    layers: Sequence[Layer], gradient: Any, learns: bool, wanted: range | None
) -> tuple[Any, list[Any]]:
    """As a layer's, without the places of parameters that are None."""
    own: list[Any] = []
    for layer in reversed(layers):
        gradient, of_layer = layer.backward(gradient, learns, wanted if layer is layers[0] else EVERY)
        own[:0] = [g for g, p in zip(of_layer, layer.parameters, strict=True) if p is not None]
    return gradient, own


def _varying_columns(x: Tensor) -> range:
    """The others lead back to no parameter, as the state's do not in the actor's loss."""
    node: Any = x.grad_fn
    width = x.shape[-1]
    if node is None or node.name() != "CatBackward0" or node._saved_dim not in (1, -1, 2**64 - 1):
        return range(getattr(node, "constant_columns", 0) if x.requires_grad else width, width)
    widths = [earlier and earlier._input_metadata[place].shape[-1] for earlier, place in node.next_functions]
    varies, total = [each is not None for each in widths], sum(filter(None, widths))
    if varies == sorted(varies):
        return range(width - total, width)
    return range(total if varies == sorted(varies, reverse=True) else width)


class ByHand(torch.autograd.Function):
    """`tensors` are `count` inputs, and then the parameters."""

    @staticmethod
    def forward(node: Any, layers: Sequence[Layer], call: Any, count: int, *tensors: Tensor) -> Any:
        result = forward(layers, *tensors[:count])
        node.layers, node.call, node.count, node.varying = layers, call, count, _varying_columns(tensors[0])
        node.constant_columns = node.varying.start if isinstance(layers[0], Dense) else 0
        node.save_for_backward(*tensors)
        # A layer may keep its output, so autograd gets an alias: a reference to its own would be a cycle.
        outputs = result if isinstance(result, tuple) else (result,)
        node.kept = outputs[0] if layers[-1].activation or isinstance(layers[-1], Dense | Squash) else None
        node.version = outputs[0]._version
        return tuple(map(Tensor.detach, outputs)) if outputs is result else result.detach()

    @staticmethod
    def backward(node: Any, *gradients: Tensor) -> tuple[Any, ...]:
        tensors, needed, count = node.saved_tensors, node.needs_input_grad[3:], node.count
        if torch.is_grad_enabled() or (node.kept is not None and node.kept._version != node.version):
            return None, None, None, *_by_autograd(node, tensors, gradients)
        learns = any(needed[count:]) and any(map(is_wanted, tensors[count:]))
        wanted = (EVERY if _wanted is None else node.varying) if any(needed[:count]) else None
        own = [gradient.clone(memory_format=torch.contiguous_format) for gradient in gradients]
        to_inputs, to_parameters = backward(node.layers, own if len(own) > 1 else own[0], learns, wanted)
        if learns and (members := node.layers[0].members) is not None:
            pairs = zip(tensors[count:], to_parameters, strict=True)
            to_parameters = [torch.zeros_like(whole).index_add_(0, members, part) for whole, part in pairs]
        return None, None, None, *(to_inputs if isinstance(to_inputs, tuple) else [to_inputs]), *to_parameters


def _by_autograd(node: Any, tensors: Sequence[Tensor], gradients: Sequence[Tensor]) -> list[Tensor | None]:
    """For a second derivative, or after the output was changed in place."""
    if not all(layer.repeatable for layer in node.layers):
        raise UsageError(
            "a network with dropout, or with batch norm in training mode, was differentiated twice or had "
            "its output changed in place. Its fast form cannot do that: add backend=autograd"
        )
    module, arguments = node.call
    weights = dict(module.named_parameters())

    def plain(weights: dict[str, Tensor], *inputs: Tensor) -> Any:
        return torch.func.functional_call(module, weights, (*inputs, *arguments))

    with in_mode(module, training=False):
        outputs, back, *_ = torch.func.vjp(plain, weights, *tensors[: node.count])
    shaped = tuple(gradients) if isinstance(outputs, tuple) else gradients[0].reshape(outputs.shape)
    by_name, *to_inputs = back(shaped)
    by_id = {id(weights[name]): gradient for name, gradient in by_name.items()}
    return [*to_inputs, *(by_id.pop(id(weight), None) for weight in tensors[node.count :])]


def run(layers: Sequence[Layer], module: nn.Module, inputs: Sequence[Tensor], *arguments: Any) -> Any:
    """What `module(*inputs, *arguments)` gives, by these layers."""
    if not torch.is_grad_enabled():
        return forward(layers, *inputs)
    return ByHand.apply(layers, (module, arguments), len(inputs), *inputs, *parameters_of(layers))
