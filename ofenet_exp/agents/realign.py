"""Keeping what a network computes while the features that it reads move.

The old features are regressed on the new ones, and that linear map is folded into the network's first layer.
Otherwise a move of the features changes a policy outside its trust region, and a frozen target too.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

from ofenet_exp.interfaces import Batch, Extractor
from ofenet_exp.nets.ensemble import CriticEnsemble, Members

Layer = tuple[Tensor, Tensor]  # its weight and its bias
Readers = tuple[Sequence[nn.Module], Sequence[nn.Module]]  # the networks that read `z`, and `z_sa`
_RIDGE, _LEAST_ROWS, _ROWS_FOR_A_FEATURE = 1e-3, 1024, 4


def rows_to_fit(features: int) -> int:
    return max(_LEAST_ROWS, _ROWS_FOR_A_FEATURE * features)


def first_layers(networks: Sequence[nn.Module]) -> list[Layer]:
    """A network that begins with anything but a linear layer has none."""
    layers = []
    singles = (whole if isinstance(whole, Members) else [whole] for whole in networks)
    for network in itertools.chain.from_iterable(singles):
        first = next(part for part in network.modules() if not list(part.children()))
        if isinstance(network, CriticEnsemble):
            layers.append((network.weights[0].data, network.biases[0].data))
        elif isinstance(first, nn.Linear) and first.bias is not None:
            layers.append((first.weight.data, first.bias.data))
    return layers


def correction(old: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
    """The matrix A and the vector c for which new + new A + c is nearest to old, by ridge regression."""
    mean, gap = new.double().mean(0), old.double() - new.double()
    centred = new.double() - mean
    covariance = centred.T @ centred / len(new)
    covariance.diagonal().mul_(1 + 1e-9).add_(_RIDGE)  # the factor is for features in large units
    root = torch.linalg.cholesky_ex(covariance).L  # this form never waits for a GPU
    halfway = torch.linalg.solve_triangular(root, centred.T @ gap / len(new), upper=False)
    matrix = torch.linalg.solve_triangular(root.T, halfway, upper=True)
    return matrix.float(), (gap.mean(0) - mean @ matrix).float()


@contextlib.contextmanager
def realigned(features: Callable[[], Sequence[Tensor]], layers: Sequence[Sequence[Layer]]) -> Iterator[None]:
    """Around whatever moves the features. Each kind of features leads the inputs of its own layers."""
    with torch.no_grad():
        before = features()
    yield
    with torch.no_grad():
        for old, new, readers in zip(before, features(), layers, strict=True):
            matrix, shift = correction(old, new)
            for weight, bias in (layer for layer in readers if layer[0].shape[-1] >= len(matrix)):
                leading = weight[..., : len(matrix)]
                bias += leading @ shift
                leading += leading @ matrix.T


def readers_realigned(
    extractor: Extractor, sample: Callable[[int], Batch], readers: Readers
) -> contextlib.AbstractContextManager[None]:
    """Around an update of the extractor. `sample` gives so many transitions, as it sees them."""
    of_actions = readers[1]
    batch = sample(rows_to_fit(extractor.state_action_size if of_actions else extractor.state_size))

    def features() -> list[Tensor]:
        z = extractor.encode(batch.obs)
        return [z, extractor.encode_action(z, batch.action)] if of_actions else [z]

    return realigned(features, [first_layers(networks) for networks in readers if networks])
