"""The parts that a setting can name: a built-in one by its word, or a user's class by its dotted path."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from torch import nn

from ofenet_exp.nets.batch_normed import Residual, batch_normed_mlp
from ofenet_exp.nets.heads import Categorical, Head, Quantile, Scalar
from ofenet_exp.nets.hyperspherical import Hyperspherical
from ofenet_exp.nets.mlp import mlp
from ofenet_exp.nets.renorm import renormed_mlp

PartName = Annotated[str, "part"]
Options = Mapping[str, Any] | None


class Choices(NamedTuple):
    built_in: Mapping[str, Callable[..., Any]]
    base: type  # of a user's class
    supplied: int  # how many of a constructor's leading arguments are no options

    def named(self, name: str | type) -> Callable[..., Any]:
        return name if isinstance(name, type) else self.built_in.get(name) or pkgutil.resolve_name(name)


_CHAINS = {"mlp": mlp, "renormed": renormed_mlp, "batch_normed": batch_normed_mlp}
NETWORKS = Choices({**_CHAINS, "residual": Residual, "hyperspherical": Hyperspherical}, nn.Module, 3)
HEADS = Choices({"scalar": Scalar, "categorical": Categorical, "quantile": Quantile}, Head, 0)


def build_network(
    name: str | type, options: Options, inputs: int, hidden: Sequence[int], outputs: int
) -> Any:
    """In eval mode, which it leaves only for the pass in which it learns."""
    return NETWORKS.named(name)(inputs, list(hidden), outputs, **options or {}).eval()
