"""Asking a user's agent for actions: in eval mode, and with a look at what it gives."""

from collections.abc import Callable

import numpy as np

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.envs.codec import Codec
from ofenet_exp.interfaces import Agent
from ofenet_exp.interfaces.modes import in_mode


def checked_actions(
    agent: Agent,
    obs: np.ndarray,
    codec: Codec,
    warn: Callable[[str], None],
    actions: np.ndarray | None = None,
) -> np.ndarray:
    """`actions` are given if a graph has already chosen them."""
    if actions is None:
        with in_mode(agent, training=False):
            actions = np.asarray(agent.act(obs))
    shape, discrete = (len(obs), *codec.action_shape), codec.spaces.discrete
    if actions.size != np.prod(shape) or not (discrete or actions.dtype.kind == "f"):
        hint = "" if discrete else " An agent for discrete tasks alone sets continuous_actions = False"
        raise UsageError(
            f"{type(agent).__name__}.act gave {actions.dtype} of shape {actions.shape}, and this task takes "
            f"{'integers' if discrete else 'floats'} of shape {shape}.{hint}"
        )
    actions = actions.reshape(shape)
    if codec.spaces.masked and any(map(codec.forbids, obs, actions)):
        warn(
            "The agent played actions that the task's mask forbids. setup.spaces.mask_of(obs) gives the mask."
        )
    return actions
