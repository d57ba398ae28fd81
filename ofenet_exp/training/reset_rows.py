"""Keeping a NEXT_STEP simulator's reset rows from the agent, and from the count of steps."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from ofenet_exp.agents.on_policy import OnPolicy
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.buffers.lanes import Lanes
from ofenet_exp.envs.codec import Codec
from ofenet_exp.interfaces import Agent, Transition

IN_STEP_REMEDY = "Use a simulator whose autoreset mode is SAME_STEP, or leave out env.api=vector."


def has_to_observe_at_once(kind: Any) -> bool:
    """An on-policy agent's own `observe`, such as IMeL's, would be passed by on the way to its rollout."""
    return kind.may_observe_late is False or (
        issubclass(kind, OnPolicy) and kind.observe is not OnPolicy.observe
    )


class ResetRows:
    """The agent observes whole steps, a little late. An on-policy agent's rollout gets each at once."""

    def __init__(self, agent: Agent, codec: Codec, num_envs: int) -> None:
        self._agent, self._num_envs = agent, num_envs
        self._lanes = Lanes(num_envs, codec.action_shape, codec.spaces.discrete)
        self._uncounted = 0
        self._kept_by_act: str | None = None

    def watching(self, act: Callable[[], np.ndarray]) -> np.ndarray:
        """Calls `act`, and notes whether a user's agent keeps something from it, perhaps for `observe`."""
        if self._agent.may_observe_late is not None:
            return act()
        before = {name: (value, _length(value)) for name, value in vars(self._agent).items()}
        actions = act()
        for name, value in vars(self._agent).items():
            was, length = before.get(name, (None, 0))
            is_new_batch = value is not was and isinstance(value, np.ndarray | torch.Tensor | tuple | list)
            if is_new_batch or _length(value) > length:
                self._kept_by_act = name
        return actions

    def regroup(self, played: Transition, is_real: np.ndarray) -> Transition | None:
        """What the agent is to observe now."""
        self._uncounted += int(is_real.sum())
        if isinstance(self._agent, OnPolicy):
            self._agent.add_to_rollout(played, is_real)
        whole = self._lanes.regroup(played, is_real)
        if self._kept_by_act and whole is not played:
            raise UsageError(
                f"{type(self._agent).__name__}.act keeps `{self._kept_by_act}`, and this simulator's resets "
                "make observe get the transitions of earlier calls. If observe does not rely on it, set "
                f"may_observe_late = True in the class. Otherwise: {IN_STEP_REMEDY}"
            )
        return whole

    @property
    def learns_without_observing(self) -> bool:
        return isinstance(self._agent, OnPolicy)

    def count_a_step(self) -> bool:
        """Takes one transition for each row off those that are not yet counted, if there are so many."""
        if enough := self._uncounted >= self._num_envs:
            self._uncounted -= self._num_envs
        return enough

    def state_dict(self) -> dict[str, Any]:
        return {"uncounted": self._uncounted, "lanes": self._lanes.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._uncounted = state["uncounted"]
        self._lanes.load_state_dict(state["lanes"])


def _length(value: Any) -> int:
    return len(value) if isinstance(value, list) else 0
