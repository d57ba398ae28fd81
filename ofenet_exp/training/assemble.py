"""From a run's frozen settings to the classes that they name."""

import pkgutil
from collections.abc import Mapping
from typing import Any

import torch

from ofenet_exp.backends.blueprint import Blueprint, Part
from ofenet_exp.interfaces import Spaces
from ofenet_exp.runs.folder import Config

# Keys of a group that are for the assembly, not for the constructor.
_RESERVED = ("_target_", "pretrained")


def part_of(section: Mapping[str, Any]) -> Part:
    settings = {key: value for key, value in section.items() if key not in _RESERVED}
    return Part(pkgutil.resolve_name(section["_target_"]), settings)


def blueprint_of(config: Config, spaces: Spaces, device: torch.device, max_transitions: int = 1) -> Blueprint:
    agent, extractor, optim = (part_of(config[group]) for group in ("agent", "extractor", "optim"))
    return Blueprint(agent, extractor, optim, spaces, device, config["env"]["num_envs"], max_transitions)


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.device(name)
