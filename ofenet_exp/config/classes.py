"""The classes that `_target_` names: their settings, and the names under which their runs are stored."""

import dataclasses
import functools
import pkgutil
import sys
from typing import Any

import torch

from ofenet_exp.basics.errors import UsageError, described
from ofenet_exp.config.schema import OPTIMIZER_TYPES, PLAIN_SECTIONS
from ofenet_exp.config.signatures import Signature, signature_of, spelled
from ofenet_exp.interfaces import Agent, Extractor
from ofenet_exp.runs.folder import Config
from ofenet_exp.runs.older_runs import older_values
from ofenet_exp.training.stored_names import python_name, stored_name

# For each group: the class that its `_target_` extends, and how many leading arguments are not settings.
BUILT: dict[str, tuple[type, int]] = {
    "agent": (Agent, 2),
    "extractor": (Extractor, 1),
    "optim": (torch.optim.Optimizer, 1),
    "launcher": (object, 0),
}
SECTIONS = (*PLAIN_SECTIONS, *BUILT)
_OPTIMIZER_PLUMBING = ("foreach", "fused", "capturable", "differentiable")
STOCK_OPTIMIZERS = tuple(f"torch.optim.{name}" for name in ("Adam", "AdamW", "RMSprop", "SGD"))
# An argument that a later torch adds is part of a run only if it is given, so an upgrade makes no new arm.
_STOCK_ARGUMENTS = {
    *OPTIMIZER_TYPES,
    "amsgrad",
    "maximize",
    "decoupled_weight_decay",
    "centered",
    "dampening",
    "nesterov",
}


@functools.cache
def target_class(group: str, path: str) -> Any:
    try:
        found = pkgutil.resolve_name(path)
    except Exception as error:
        raise UsageError(
            f"{group}._target_={path}: importing it raised {described(error)}. "
            "Give module.Class, with the module installed or in the working folder."
        ) from None
    base = BUILT[group][0]
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UsageError(
            f"{group}._target_={path}: it should be a subclass of {base.__module__}.{base.__name__}."
        )
    return found


def class_of(group: str, config: Config) -> Any:
    return target_class(group, str(config[group]["_target_"]))


@functools.cache
def _built_signature(group: str, path: str) -> Signature:
    signature = signature_of(target_class(group, path), BUILT[group][1])
    types, defaults = signature.types, signature.defaults
    if group == "optim":
        from_torch = path.startswith("torch.optim.") and "Adafactor" not in path
        known = OPTIMIZER_TYPES if from_torch else {"lr": OPTIMIZER_TYPES["lr"]}
        types = {key: known.get(key, bool if isinstance(defaults.get(key), bool) else Any) for key in types}
        stock = _STOCK_ARGUMENTS if path in STOCK_OPTIMIZERS else defaults
        defaults = {key: v for key, v in defaults.items() if key in stock and key not in _OPTIMIZER_PLUMBING}
    defaults = {key: spelled(value, types[key]) for key, value in defaults.items()}
    return dataclasses.replace(signature, types=types, defaults=defaults)


def section_signature(name: str, section: dict[str, Any]) -> Signature:
    if name in PLAIN_SECTIONS:
        return signature_of(PLAIN_SECTIONS[name])
    if "_target_" not in section:
        remedy = "name its class, or start from another choice with `defaults: [CHOICE]`"
        raise UsageError(f"{name}._target_ is missing. The {name} file must {remedy}.")
    return _built_signature(name, str(section["_target_"]))


def stored_names(config: Config) -> dict[str, str]:
    """For the groups whose class is stored under another name than its `_target_`."""
    names = {}
    for group in ("agent", "extractor"):
        kind = target_class(group, path := config[group]["_target_"])
        # Classes that a function makes share one name, and only their paths tell them apart.
        unique = getattr(sys.modules.get(kind.__module__), kind.__qualname__, None) is kind
        if (name := stored_name(kind)) != path and (unique or name != python_name(kind)):
            names[group] = name
    return names


def inherited_values(config: Config) -> dict[str, dict[str, Any]]:
    """By group, what a user's class meant by the keys that its built-in base has gained."""
    values = {}
    for group in ("agent", "extractor", "optim"):
        older = older_values(*map(python_name, class_of(group, config).__mro__))
        values[group] = {
            key: older[key]
            for key in older
            if key in {*section_signature(group, config[group]).types, *config[group]}
        }
    return values
