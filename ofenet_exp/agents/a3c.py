"""A3C (Mnih et al. 2016) as equally fast threads would run it: each gradient is W − 1 updates stale.

Each of the W environments is a worker with its own copy of the weights. What a worker plays depends on that
copy alone, so all play their steps side by side, and then take their turns at the shared optimiser.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from ofenet_exp.agents.a2c import A2C
from ofenet_exp.agents.feeding import value_parameters
from ofenet_exp.agents.on_policy import Samples
from ofenet_exp.agents.realign import Layer
from ofenet_exp.interfaces import (
    Extractor,
    Inherited,
    Metrics,
    NotNegative,
    Settings,
    Setup,
    Spaces,
    Tally,
)
from ofenet_exp.nets.footprint import weight_bytes

_USUAL_WORKERS = 16


class _Copy(nn.Module):
    """A worker's weights. They are buffers, so checkpoints hold them, but they count as no parameters."""

    def __init__(self, shared: list[nn.Parameter]) -> None:
        super().__init__()
        self._shared = shared
        for index, parameter in enumerate(shared):
            self.register_buffer(str(index), parameter.detach().clone())

    def refresh(self) -> None:
        for own, parameter in zip(self.buffers(), self._shared, strict=True):
            own.copy_(parameter.data)

    def __enter__(self) -> None:
        """The networks compute with these weights for a while."""
        self._set_aside = [parameter.data for parameter in self._shared]
        self._put_in_place(self._buffers.values())

    def __exit__(self, *_: object) -> None:
        self._put_in_place(self._set_aside)

    def _put_in_place(self, weights: Iterable[Any]) -> None:
        for parameter, data in zip(self._shared, weights, strict=True):
            parameter.data = data


class A3C(A2C):
    copies: Any  # a `_Copy` for each worker

    def __init__(
        self,
        setup: Setup,
        extractor: Extractor,
        *,
        entropy_weight: NotNegative = 0.01,
        **settings: Inherited,
    ) -> None:
        super().__init__(setup, extractor, entropy_weight=entropy_weight, **settings)
        self.workers, self.updates = setup.num_envs, Tally()
        self._shared = [*self.policy.actor.parameters(), *value_parameters(self.critic, extractor)]
        self.copies = nn.ModuleList(_Copy(self._shared) for _ in range(self.workers))

    @staticmethod
    def network_bytes(settings: Settings, spaces: Spaces, features: int) -> int:
        copy = 2 * weight_bytes([features, *settings["hidden"], spaces.action_size])
        return A2C.network_bytes(settings, spaces, features) + _USUAL_WORKERS * copy

    def learn(self, samples: Samples) -> Metrics:
        reports, kept = [], self._real_rows
        for worker, copy in enumerate(self.copies):
            rows = (
                slice(worker, None, self.workers)
                if isinstance(kept, slice)
                else kept % self.workers == worker
            )
            if not len((own := Samples(*(part[rows] for part in samples))).obs):
                continue
            with copy:
                loss, metrics = self._joint_loss(own)
                gradient = torch.autograd.grad(loss, self._shared, allow_unused=True)
            # An optimiser takes a loss, and this one has the worker's gradient at the shared weights.
            terms = [(p * g).sum() for p, g in zip(self._shared, gradient, strict=True) if g is not None]
            self.optimizer.minimize(torch.stack(terms).sum(), self.max_grad_norm, self.rate_share)
            self.updates.count += 1
            copy.refresh()
            reports.append(metrics)
        return {name: torch.stack([report[name] for report in reports]).mean() for name in reports[0]}

    def by_workers(self, compute: Callable[..., Tensor], *columns: Tensor) -> Tensor:
        """Each worker computes its own rows, which are in the order [time, worker]."""
        results = []
        for worker, copy in enumerate(self.copies):
            with copy:
                results.append(compute(*(rows[worker :: self.workers] for rows in columns)))
        return torch.stack(results, 1).flatten(0, 1)

    def _first_layers(self) -> list[Layer]:
        layers = super()._first_layers()
        for copy in self.copies:
            with copy:
                layers += super()._first_layers()
        return layers

    def _draw_actions(self, obs: Tensor) -> Tensor:
        if not self.updates.count:  # not in the constructor, since pretrained weights are loaded later
            for copy in self.copies:
                copy.refresh()
        return self.by_workers(self.policy.actor.sample, self.policy.features(self._encode(obs), obs))

    def _encode(self, obs: Tensor) -> Tensor:
        """An extractor that learns by its own loss is shared, and never stale."""
        encode = super()._encode
        return self.by_workers(encode, obs) if self.extractor.trained_by_agent else encode(obs)

    def _state_values(self, features: Tensor) -> Tensor:
        return self.by_workers(super()._state_values, features)

    def _log_prob_as_drawn(self, features: Tensor, action: Tensor) -> Tensor:
        return self.by_workers(super()._log_prob_as_drawn, features, action)
