"""The classes that a policy file may name: the built-in ones, and those that its user allows."""

import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.extractors.cnn import CNN
from ofenet_exp.extractors.dummy import Dummy
from ofenet_exp.extractors.ofenet import OFENet
from ofenet_exp.extractors.sale import SALE
from ofenet_exp.nets.choices import NETWORKS
from ofenet_exp.nets.deterministic import DeterministicPolicy
from ofenet_exp.nets.embedded import EmbeddedPolicy
from ofenet_exp.nets.gaussian import RenormedPolicy, SquashedGaussianPolicy
from ofenet_exp.nets.hierarchy import HierarchicalPolicy
from ofenet_exp.nets.memory import MemoryPolicy
from ofenet_exp.nets.q_network import GreedyPolicy
from ofenet_exp.nets.sampler import SamplerPolicy
from ofenet_exp.nets.stochastic import StochasticPolicy
from ofenet_exp.nets.team import TeamPolicy
from ofenet_exp.training.stored_names import python_name, stored_name

Allowed = Iterable[type | str]
_EXTRACTORS = (Dummy, OFENet, CNN, SALE)
_POLICIES = (
    SquashedGaussianPolicy,
    DeterministicPolicy,
    SamplerPolicy,
    StochasticPolicy,
    GreedyPolicy,
    HierarchicalPolicy,
    MemoryPolicy,
    TeamPolicy,
    RenormedPolicy,
    EmbeddedPolicy,
)


def find_classes(names: list[str], allow: Allowed) -> list[Any]:
    """Any name in `allow` may be a class's new one, so they are imported until all are found."""
    given = [*_EXTRACTORS, *_POLICIES, *allow]
    classes, paths = [k for k in given if isinstance(k, type)], [k for k in given if isinstance(k, str)]
    kinds = {name(kind): kind for kind in classes for name in (python_name, stored_name)}
    for path in sorted(paths, key=lambda path: path not in names):
        if not kinds.keys() >= set(names) and isinstance(kind := pkgutil.resolve_name(path), type):
            kinds |= {path: kind, stored_name(kind): kind}
    if foreign := [name for name in names if name not in kinds]:
        raise UsageError(
            f"This policy uses {' and '.join(foreign)}, which ofenet-exp does not import by itself. "
            f"If you trust it, call load_policy(path, allow={foreign!r}), or give ofenet eval "
            + " ".join(f"--allow {name}" for name in foreign)
        )
    return [kinds[name] for name in names]


def users_network(policy: str, arguments: Mapping[str, Any]) -> list[str]:
    """The class that a built-in policy names as its actor, unless that is built in too."""
    takes_one = policy in map(python_name, (SquashedGaussianPolicy, DeterministicPolicy))
    name = arguments.get("network", "mlp")
    return [name] if takes_one and name not in NETWORKS.built_in else []
