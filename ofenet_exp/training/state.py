"""Finding all of an agent's state."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from ofenet_exp.training.attributes.kinds import has_state_dict
from ofenet_exp.training.stored_names import load_weights, stored_key, stored_weights


def stateful_parts(agent: nn.Module) -> dict[str, Any]:
    """Optimisers, buffers and whatever else has a `state_dict` but is not a torch module."""
    return {
        stored_key(agent, f"{prefix}.{name}".lstrip(".")): part
        for prefix, module in agent.named_modules()
        for name, part in vars(module).items()
        if has_state_dict(part)
    }


def trainable_weights(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)


def agent_state(agent: nn.Module) -> dict[str, Any]:
    parts = {name: part.state_dict() for name, part in stateful_parts(agent).items()}
    return {"weights": stored_weights(agent), "parts": parts}


def load_agent_state(agent: nn.Module, state: Mapping[str, Any]) -> None:
    load_weights(agent, state["weights"])
    older = getattr(agent, "older_parts", {})  # the name in format 2 of a part, or None if it had none
    for name, part in stateful_parts(agent).items():
        if stored := name if name in state["parts"] else older.get(name, name):
            part.load_state_dict(state["parts"][stored])
