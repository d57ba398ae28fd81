"""From a run's frozen settings to its objects."""

import functools
import pkgutil
from collections.abc import Mapping
from typing import Any

import torch

from ofenet_exp.interfaces import Agent, Extractor, Setup, Spaces
from ofenet_exp.nets.optimizer import Optimizer
from ofenet_exp.runs.folder import Config

# Keys of a group that are for the assembly, not for the constructor.
RESERVED = ("_target_", "pretrained")


def locate(section: Mapping[str, Any]) -> Any:
    return pkgutil.resolve_name(section["_target_"])


def arguments(section: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in section.items() if key not in RESERVED}


def frames_read_by(extractor: Mapping[str, Any]) -> int | None:
    """None for an extractor of vectors."""
    return extractor.get("frame_stack", 1) if locate(extractor).reads_images else None


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.device(name)


def build_agent(config: Config, spaces: Spaces, device: torch.device, max_transitions: int) -> Agent:
    """Weights are drawn on the CPU, so that a seed starts from the same ones on every device."""
    optimizer = functools.partial(Optimizer, locate(config["optim"]), arguments(config["optim"]))
    setup = Setup(spaces, optimizer, device, config["env"]["num_envs"], max_transitions)
    extractor: Extractor = locate(config["extractor"])(setup, **arguments(config["extractor"])).eval()
    return locate(config["agent"])(setup, extractor, **arguments(config["agent"])).to(device)
