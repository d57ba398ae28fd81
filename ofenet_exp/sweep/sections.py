"""Checking one section of the settings, such as `agent`, and giving each value its one spelling."""

import dataclasses
import functools
import pkgutil
from collections.abc import Callable, Iterable
from typing import Any

import torch

from ofenet_exp.errors import UsageError, suggest
from ofenet_exp.interfaces import Agent, Extractor
from ofenet_exp.runs.folder import Config
from ofenet_exp.runs.identity import show
from ofenet_exp.sweep import tree
from ofenet_exp.sweep.compose import Draft
from ofenet_exp.sweep.schema import OPTIMIZER_TYPES, PLAIN_SECTIONS
from ofenet_exp.sweep.signatures import Signature, coerce, signature_of

# For each group: the class that its `_target_` extends, and how many leading arguments are not settings.
_BUILT: dict[str, tuple[type, int]] = {
    "agent": (Agent, 2),
    "extractor": (Extractor, 1),
    "optim": (torch.optim.Optimizer, 1),
    "launcher": (object, 0),
}
SECTIONS = (*PLAIN_SECTIONS, *_BUILT)
_OPTIMIZER_PLUMBING = ("foreach", "fused", "capturable", "differentiable")


@functools.cache
def target_class(group: str, path: str) -> Any:
    try:
        found = pkgutil.resolve_name(path)
    except Exception as error:
        raise UsageError(
            f"{group}._target_={path}: importing it raised {type(error).__name__}: {error}. "
            "Give module.Class, with the module installed or in the working folder."
        ) from None
    base = _BUILT[group][0]
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UsageError(
            f"{group}._target_={path}: it should be a subclass of {base.__module__}.{base.__name__}."
        )
    return found


@functools.cache
def _built_signature(group: str, path: str) -> Signature:
    signature = signature_of(target_class(group, path), _BUILT[group][1])
    if group == "optim":
        from_torch = path.startswith("torch.optim.") and "Adafactor" not in path
        known = OPTIMIZER_TYPES if from_torch else {"lr": OPTIMIZER_TYPES["lr"]}
        switches = [key for key, default in signature.defaults.items() if isinstance(default, bool)]
        return dataclasses.replace(
            signature,
            types={key: known.get(key, bool if key in switches else Any) for key in signature.types},
            defaults={key: v for key, v in signature.defaults.items() if key not in _OPTIMIZER_PLUMBING},
        )
    return signature


def section_signature(name: str, section: dict[str, Any]) -> Signature:
    if name in PLAIN_SECTIONS:
        return signature_of(PLAIN_SECTIONS[name])
    if "_target_" not in section:
        remedy = "name its class, or start from another choice with `defaults: [CHOICE]`"
        raise UsageError(f"{name}._target_ is missing. The {name} file must {remedy}.")
    return _built_signature(name, str(section["_target_"]))


def with_later_keys(stored: Config) -> Config:
    """A stored config, with the keys that have been added since at their defaults."""
    config = dict(stored)
    for name in ("env", "train", "agent", "extractor", "optim"):
        signature = section_signature(name, stored[name])
        added = {key: value for key, value in signature.defaults.items() if key not in stored[name]}
        config[name] = {
            **stored[name],
            **{key: _spelled(v, signature.types[key]) for key, v in added.items()},
        }
    return config


def _spelled(default: Any, annotation: Any) -> Any:
    try:
        return coerce(default, annotation)
    except ValueError:  # such as `size: int = None`, which its author meant to allow
        return default


@dataclasses.dataclass
class SectionChecker:
    """Checks the sections of one run. `problems` is by dotted key."""

    draft: Draft
    keys_of_any_choice: Callable[[str], set[str]]
    problems: dict[str, str] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    def refuse(self, key: str, value: Any, reason: str) -> None:
        self.problems[key] = f"{key}={show(value)}: {reason}"

    def refuse_unknown(self, key: str, value: Any, known: Iterable[str]) -> None:
        everywhere = [f"{name}.{k}" for name in SECTIONS for k in self._drafted(name)]
        namesakes = [
            other for other in everywhere if other.endswith(f".{key.rpartition('.')[2]}") and other != key
        ]
        section, _, name = key.rpartition(".")
        prefix = f"{section}." if section else ""
        nearest = suggest(name, known).replace("mean ", f"mean {prefix}") or suggest(key, everywhere)
        hint = f" Did you mean {' or '.join(namesakes)}?" if namesakes else nearest
        self.refuse(key, value, f"there is no such key.{hint} `--cfg job` lists the keys.")

    def _drafted(self, name: str) -> list[str]:
        section = self.draft.settings.get(name)
        keys = section if isinstance(section, dict) else ()
        return [key for key in keys if f"{name}.{key}" not in self.draft.strangers]

    def check(self, name: str, values: dict[str, Any], signature: Signature) -> dict[str, Any]:
        """The settings that apply, with defaults filled in. `name` is empty for the top level."""
        prefix, checked = f"{name}." if name else "", {}
        for key, value in values.items():
            if key in signature.types:
                continue
            declared = signature.takes_any_key and prefix + key not in self.draft.strangers
            if key == "_target_" or declared:
                checked[key] = value
            elif name in _BUILT and key in self.keys_of_any_choice(name):
                choice = self.draft.choices.get(name)
                where = f"{name}={choice}" if choice else f"this {name}"
                self.notes.append(f"{prefix}{key} does not apply to {where}, and is ignored there.")
            else:
                others = (
                    self.keys_of_any_choice(name) if name in _BUILT else (*SECTIONS, "study") * (not name)
                )
                self.refuse_unknown(prefix + key, value, [*signature.types, *others])
        for key, annotation in signature.types.items():
            if values.get(key, "???") != "???":
                try:
                    checked[key] = coerce(values[key], annotation)
                except ValueError as reason:
                    if key in signature.defaults and values[key] is None is signature.defaults[key]:
                        checked[key] = None
                    else:
                        self.refuse(prefix + key, values[key], f"{reason}.")
            elif key in values or key in signature.required:
                self.problems[prefix + key] = f"{prefix}{key} has no value. Give one: {prefix}{key}=..."
            elif key in signature.defaults:
                checked[key] = _spelled(signature.defaults[key], annotation)
        return checked

    def echoes(self, key: str) -> bool:
        """Whether the key only follows one that has a problem, as `extractor.lr` follows `optim.lr`."""
        drafted = tree.lookup(self.draft.settings, key) if tree.has(self.draft.settings, key) else None
        return tree.source_of(drafted) in self.problems

    def root_problems(self) -> list[str]:
        return [problem for key, problem in self.problems.items() if not self.echoes(key)]
