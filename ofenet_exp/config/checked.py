"""A run's checked settings, and the memory that it will need."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ofenet_exp.basics.text import size
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.config.classes import class_of
from ofenet_exp.envs.task import Task
from ofenet_exp.envs.vector import VECTOR
from ofenet_exp.interfaces import Spaces
from ofenet_exp.interfaces.teams import extractors_spaces
from ofenet_exp.runs.folder import Config
from ofenet_exp.training.assemble import experience_of

MOST_BYTES = 4 * 10**12
_INSTANCE_BYTES = 50_000_000


@dataclass(frozen=True)
class Checked:
    config: Config
    spaces: Spaces

    def storage_bytes(self, steps: int | None = None) -> int:
        steps = self.config["train"]["steps"] if steps is None else steps
        return class_of("agent", self.config).storage_bytes(self.config["agent"], self.spaces, steps)

    @functools.cached_property
    def working_bytes(self) -> int:
        """Roughly what the networks, any simulators' processes and any prior data take, beside the buffer."""
        agent, extractor = (class_of(group, self.config) for group in ("agent", "extractor"))
        settings, each = self.config["extractor"], extractors_spaces(self.spaces)
        footprints = [_sized(extractor.footprint, settings, spaces) or (0, 0) for spaces in each]
        features, taken = max(width for width, _ in footprints), sum(taken for _, taken in footprints)
        networks = _sized(agent.network_bytes, self.config["agent"], self.spaces, features) or 0
        task = Task.of(self.config["env"])
        processes = (1 if task.api == VECTOR else self.config["env"]["num_envs"]) * task.needs_own_process
        prior = experience_of(self.config).get("prior_data", {}).get("transitions", 0)
        data = ReplayBuffer.bytes_for(self.spaces, prior) if prior else 0
        return taken + networks + processes * _INSTANCE_BYTES + data

    def memory_bytes(self) -> int:
        return self.storage_bytes() + self.working_bytes

    def memory_problem(self, limit: int, whose: str) -> str | None:
        if self.memory_bytes() <= limit:
            return None
        steps, needs = self.config["train"]["steps"], f"and {whose} is {size(limit)}"
        if self.storage_bytes() > self.working_bytes:
            return (
                f"train.steps={steps}: the agent's buffer would need {size(self.storage_bytes())}, "
                f"{needs}. Lower train.steps, or the buffer's size (agent.buffer_size)."
            )
        return (
            f"A run's networks and batches would need about {size(self.working_bytes)}, {needs}. Lower the "
            "widths, the batch size or the number of critics of the agent, or the extractor's sizes."
        )


def _sized(estimate: Callable[..., Any], *arguments: Any) -> Any:
    """None for a user's subclass that lacks a setting of its base class."""
    with contextlib.suppress(KeyError):
        return estimate(*arguments)
    return None
