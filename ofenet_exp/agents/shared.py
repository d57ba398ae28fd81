"""What several agents do alike: feeding their extractor, counting, and schedules."""

from typing import Any

import torch
from torch import Tensor, nn

from ofenet_exp.interfaces import Agent, Extractor, Metrics, Transition

# A rate that fell to zero would make it useless to extend a run.
_LAST_RATE_SHARE = 0.02


def ramp(start: float, end: float, step: Any, horizon: int) -> Any:
    """A tensor, if the step is counted on the device."""
    progress = step / horizon
    return start + (end - start) * (progress.clamp(max=1) if isinstance(step, Tensor) else min(1.0, progress))


def rate_share(step: Tensor | int, decay_steps: int | None) -> Any:
    return ramp(1.0, _LAST_RATE_SHARE, step, decay_steps) if decay_steps else 1.0


def with_clipped_reward(transition: Transition, limit: float | None) -> Transition:
    return transition._replace(reward=transition.reward.clip(-limit, limit)) if limit else transition


def train_extractor(agent: Agent, steps: int = 1) -> Metrics:
    """The extractor's own updates for this many environment steps; the metrics are the last one's."""
    metrics: Metrics = {}
    for _ in range(steps * agent.extractor.updates_per_step):
        metrics = agent.update_extractor()
    return metrics


def value_parameters(network: nn.Module, extractor: Extractor) -> list[nn.Parameter]:
    """What the value loss trains."""
    return [*network.parameters(), *(extractor.parameters() if extractor.trained_by_agent else ())]


def value_features(extractor: Extractor, obs: Tensor, action: Tensor | None = None) -> Tensor:
    """`z`, or with an action `z_sa`. The gradient reaches only an extractor that is `trained_by_agent`."""
    if extractor.trained_by_agent:
        return extractor.encode_to_learn(obs, action)
    with torch.no_grad():
        z = extractor.encode(obs)
        return z if action is None else extractor.encode_action(z, action)
