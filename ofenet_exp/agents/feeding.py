"""What an agent feeds its extractor and its value loss."""

import torch
from torch import Tensor, nn

from ofenet_exp.interfaces import Agent, Extractor, Metrics, Transition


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
