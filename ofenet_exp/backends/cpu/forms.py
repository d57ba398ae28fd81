"""Which modules have a fast form, and which layers they then are. Only an exact type has one."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ofenet_exp.backends.cpu import layers as by_hand
from ofenet_exp.backends.cpu.layers import BatchNorm, Dense, Drop, Layer, Linear, RowNorm
from ofenet_exp.extractors.branches import DenseBranch
from ofenet_exp.nets import renorm
from ofenet_exp.nets.embedded import LEAST_AVERAGE, AverageNorm
from ofenet_exp.nets.ensemble import CriticEnsemble
from ofenet_exp.nets.gaussian import Squash
from ofenet_exp.nets.hyperspherical import LEAST_LENGTH, Gain, UnitLength
from ofenet_exp.nets.q_network import QNetwork

_ACTIVATIONS = {nn.ReLU: by_hand.RELU, nn.ELU: by_hand.ELU, nn.Tanh: by_hand.TANH, nn.SiLU: by_hand.SILU}
_OF_EVERY_MODULE = {*vars(nn.Module()), "forward", "fit", "halved"}
_WHOLE_NETWORKS = (CriticEnsemble, QNetwork, DenseBranch, Squash)  # no layers of a chain, by their shapes
_HOOKS = operator.itemgetter("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_LAYER_NORM_EPS = 1e-5


class NoForm(Exception):
    """The module, as it stands, has to take autograd."""


def _need(condition: object) -> None:
    if not condition:
        raise NoForm


def _weights(module: nn.Module, *names: str) -> list[Any]:
    found = [module._parameters.get(name) for name in names]
    for weight in found:
        _need(weight is None or (weight.dtype is torch.float32 and weight.is_contiguous()))
    return found


def _linear(layer: nn.Linear) -> list[Layer]:
    weight, bias = _weights(layer, "weight", "bias")
    _need(weight is not None)
    return [Linear(weight, bias, "halved" in vars(layer))]


def _batch_norm(norm: nn.BatchNorm1d) -> list[Layer]:
    _need(norm.affine and norm.track_running_stats and norm.momentum is not None)
    (gain, shift), running = _weights(norm, "weight", "bias"), list(norm._buffers.values())
    return [BatchNorm(gain, shift, running, norm.training, norm.momentum or 0, norm.eps)]


def _renorm(norm: renorm.BatchRenorm) -> list[Layer]:
    (gain, shift), running = _weights(norm, "weight", "bias"), list(norm._buffers.values())
    limits = renorm.MOST_SCALE, renorm.MOST_SHIFT, renorm.PLAIN_PASSES
    return [BatchNorm(gain, shift, running, norm.training, renorm.MOMENTUM, renorm.EPS, limits)]


def _row_norm(norm: nn.LayerNorm | nn.RMSNorm) -> list[Layer]:
    _need(len(norm.normalized_shape) == 1 and norm.elementwise_affine and norm.eps)
    kind = by_hand.LAYER if type(norm) is nn.LayerNorm else by_hand.ROOT_MEAN_SQUARE
    return [RowNorm(kind, norm.eps or 0, *_weights(norm, "weight", "bias"))]


def _chain(modules: Iterable[Any], layers: list[Layer] | None = None) -> list[Layer]:
    """An activation joins the layer before it."""
    layers = layers or []
    for module in modules:
        if (activation := _ACTIVATIONS.get(type(module))) is None:
            _need(type(module) not in _WHOLE_NETWORKS)
            layers += layers_of(module)
            continue
        _need(layers and not layers[-1].activation)
        _need(_is_untouched(module) and vars(module).get("alpha", 1) == 1)
        if activation == by_hand.SILU and activation not in layers[-1].takes:
            layers.append(BatchNorm())
        _need(activation in layers[-1].takes)
        layers[-1].activation = activation
    return layers


def _dense(branch: DenseBranch) -> list[Layer]:
    pairs: list[Any] = []
    for layer in branch.layers._modules.values():
        _need(type(layer) is nn.Sequential and _is_untouched(layer) and len(layer) == 3)
        linear, norm, activation = layer._modules.values()
        pairs.append(_chain([activation], [*layers_of(linear), *(layers_of(norm) or [BatchNorm()])]))
        _need(list(map(type, pairs[-1])) == [Linear, BatchNorm])
    return [Dense(pairs)]


def _ensemble(critics: CriticEnsemble, members: Tensor | None = None) -> list[Layer]:
    weights, biases, gains, shifts = (_weights(kind, *kind._parameters) for kind in critics._modules.values())  # type: ignore[arg-type, union-attr]
    layers: list[Layer] = []
    eps = _LAYER_NORM_EPS * (1 - critics.dropout) ** 2  # as if dropout had rescaled
    for index in range(len(weights) - 1):
        layers.append(Linear(weights[index], biases[index], critics.halved, members))
        rectifying = layers[-1]
        layers += [Drop(critics.dropout, rescales=not gains)] if critics.dropout else []
        if gains:
            rectifying = RowNorm(by_hand.LAYER, eps, gains[index], shifts[index], members)
            layers.append(rectifying)
        rectifying.activation = by_hand.RELU
    return [*layers, Linear(weights[-1], biases[-1], False, members)]


def _q_network(network: QNetwork) -> list[Layer]:
    _need(not network.value)
    layers = [layer for linear in (*network.trunk, *network.advantage) for layer in layers_of(linear)]
    _need(all(type(layer) is Linear for layer in layers))
    for layer in layers[:-1]:
        layer.activation = by_hand.ELU if network.elu and layer is layers[-2] else by_hand.RELU
    return layers


class Form(NamedTuple):
    layers: Callable[..., list[Layer]]
    knows: str = ""  # the module's settings. With any other, it has no fast form.


_NORMS = "weight bias eps"
FORMS: dict[type, Form] = {
    nn.Sequential: Form(lambda chain: _chain(chain._modules.values()), "*"),
    nn.Identity: Form(lambda _: []),
    nn.Linear: Form(_linear, "weight bias in_features out_features"),
    nn.BatchNorm1d: Form(
        _batch_norm,
        f"{_NORMS} num_features momentum affine track_running_stats "
        "running_mean running_var num_batches_tracked",
    ),
    nn.LayerNorm: Form(_row_norm, f"{_NORMS} normalized_shape elementwise_affine"),
    nn.RMSNorm: Form(_row_norm, f"{_NORMS} normalized_shape elementwise_affine"),
    renorm.BatchRenorm: Form(_renorm, "weight bias mean variance passes"),
    AverageNorm: Form(lambda _: [RowNorm(by_hand.AVERAGE, LEAST_AVERAGE)]),
    UnitLength: Form(lambda _: [RowNorm(by_hand.LENGTH, LEAST_LENGTH)]),
    Gain: Form(lambda gain: [BatchNorm(*_weights(gain, "weight"))], "weight"),
    Squash: Form(lambda squash: [by_hand.Squash(*squash.bounds)], "bounds"),
    DenseBranch: Form(_dense, "layers"),
    CriticEnsemble: Form(_ensemble, "weights biases gains shifts dropout row_wise"),
    QNetwork: Form(_q_network, "trunk advantage value shape elu"),
}


def has_form(module: nn.Module) -> bool:
    """Whether its type has one, which knows every setting that it has."""
    form, settings = FORMS.get(type(module)), {*vars(module), *module._parameters, *module._buffers}
    if form is None or ("forward" in settings and "halved" not in settings):
        return False
    submodules = () if form.knows == "*" else module._modules
    return {*settings, *submodules} <= {*_OF_EVERY_MODULE, *form.knows.split()}


class FastMethod:
    """Stands in for one module's own method, so that the module's type and stored names stay as they are."""

    def __init__(self, module: Any, plain: Callable[..., Any]) -> None:
        self.module, self.plain = module, plain


def _is_untouched(module: Any) -> bool:
    """A hook has to see its module called, and a `forward` that a user has put in has to run."""
    if any(_HOOKS(own := vars(module))):
        return False
    return isinstance(own.get("forward"), FastMethod) if type(module) in FORMS else "forward" not in own


def layers_of(module: Any, *arguments: Any) -> list[Layer]:
    _need(type(module) in FORMS and _is_untouched(module))
    return FORMS[type(module)].layers(module, *arguments)
