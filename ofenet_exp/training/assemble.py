"""From a run's frozen settings to the classes that they name."""

import functools
import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

import torch

from ofenet_exp.agents.off_policy import OffPolicy
from ofenet_exp.backends.blueprint import Blueprint, Part
from ofenet_exp.interfaces import Spaces
from ofenet_exp.runs.folder import Config

# Keys of a group that are for the assembly, not for the constructor.
_RESERVED = ("_target_", "pretrained")
EXPERIENCE = ("prior_data", "prior_share", "hindsight")  # likewise, unless a class has its own of that name
NEVER_LEARNS = "train.steps="  # how the note of `never_learns` begins


@functools.cache
def has_own_setting(kind: type, key: str) -> bool:
    constructors = (vars(base)["__init__"] for base in kind.__mro__ if "__init__" in vars(base))
    return any(key in inspect.signature(each).parameters for each in constructors if inspect.isfunction(each))


def _experience_in(section: Mapping[str, Any], kind: type) -> dict[str, Any]:
    keys = [key for key in EXPERIENCE if key in section and issubclass(kind, OffPolicy)]
    return {key: section[key] for key in keys if not has_own_setting(kind, key)}


def experience_of(config: Config) -> dict[str, Any]:
    return _experience_in(config["agent"], pkgutil.resolve_name(config["agent"]["_target_"]))


def networks_of(config: Config) -> dict[str, str] | None:
    """The path and the digest of `agent.pretrained`."""
    return source if isinstance(source := config["agent"].get("pretrained"), dict) else None


def part_of(section: Mapping[str, Any]) -> Part:
    kind = pkgutil.resolve_name(section["_target_"])
    reserved = (*_RESERVED, *_experience_in(section, kind))
    return Part(kind, {key: value for key, value in section.items() if key not in reserved})


def blueprint_of(config: Config, spaces: Spaces, device: torch.device, max_transitions: int = 1) -> Blueprint:
    agent, extractor, optim = (part_of(config[group]) for group in ("agent", "extractor", "optim"))
    sizes = config["env"]["num_envs"], max_transitions
    return Blueprint(
        agent, extractor, optim, spaces, device, *sizes, halved=config["precision"] == "bfloat16"
    )


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.device(name)


def never_learns(config: Config) -> str | None:
    """The note for a run whose score is that of an untrained policy."""
    steps, random_steps = config["train"]["steps"], config["train"]["random_steps"]
    agent = part_of(config["agent"])
    first_update = random_steps + agent.kind.steps_before_learning(agent.settings, config["env"]["num_envs"])
    if steps <= random_steps:
        return f"{NEVER_LEARNS}{steps} ends within the {random_steps} random steps: no agent learns."
    if steps < first_update:
        return f"{NEVER_LEARNS}{steps} ends before the first update, at step {first_update}."
    return None
