"""SALE (Fujimoto et al. 2023): embeddings of a state and an action, which predict the next state's."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofenet_exp.extractors.predictive import Predictive
from ofenet_exp.interfaces import (
    Batch,
    BatchSize,
    Count,
    Many,
    Metrics,
    Rate,
    Settings,
    Setup,
    Size,
    Spaces,
    Tally,
)
from ofenet_exp.interfaces.modes import in_mode
from ofenet_exp.nets.embedded import AverageNorm, plain_mlp
from ofenet_exp.nets.footprint import mlp_bytes
from ofenet_exp.nets.targets import follow, frozen_copy


class Encoder(nn.Module):
    """The features are the inputs, and then their embeddings: [s, z] and [s, a, z, z_sa]."""

    def __init__(self, spaces: Spaces, width: int) -> None:
        super().__init__()
        self._sizes = [spaces.obs_size, width]
        self.f = plain_mlp([spaces.obs_size, width, width, width], nn.ELU)
        self.norm = AverageNorm()
        self.g = plain_mlp([width + spaces.action_size, width, width, width], nn.ELU)

    def of_state(self, obs: Tensor) -> Tensor:
        return self.norm(self.f(obs))

    def of_action(self, z: Tensor, action: Tensor) -> Tensor:
        return self.g(torch.cat([z, action], -1))

    def encode(self, obs: Tensor) -> Tensor:
        return torch.cat([obs, self.of_state(obs)], -1)

    def encode_action(self, features: Tensor, action: Tensor) -> Tensor:
        obs, z = features.split(self._sizes, -1)
        return torch.cat([obs, action, z, self.of_action(z, action)], -1)


class SALE(Predictive):
    """The live encoder learns. Agents read a fixed copy, which is renewed every `fixed_for` updates."""

    graph_safe = True
    replayed = ("fit",)
    holds_still = True
    updates_per_step = 1
    transfer_must_match = ()

    def __init__(
        self,
        setup: Setup,
        *,
        width: Many = 256,
        fixed_for: Size = 250,
        lr: Rate = 3e-4,
        batch_size: BatchSize = 256,
        pretrain_steps: Count = 0,
    ) -> None:
        super().__init__()
        self.fixed_for, self.batch_size, self.pretrain_steps = fixed_for, batch_size, pretrain_steps
        self.embedding_sizes = width, 2 * width
        self.state_size = setup.spaces.obs_size + width
        self.state_action_size = self.state_size + setup.spaces.action_size + width
        self.live = Encoder(setup.spaces, width)
        self.fixed_encoder = frozen_copy(self.live)
        self.updates, self.optimizer = Tally(), setup.optimizer(self.live.parameters(), lr)

    @staticmethod
    def footprint(settings: Settings, spaces: Spaces) -> tuple[int, int]:
        widths = [spaces.obs_size, *[settings["width"]] * 6]
        return spaces.obs_size + 2 * settings["width"], 2 * mlp_bytes(widths, settings["batch_size"])

    def encode(self, obs: Tensor) -> Tensor:
        return self.fixed_encoder.encode(obs)

    def encode_action(self, z: Tensor, action: Tensor) -> Tensor:
        return self.fixed_encoder.encode_action(z, action)

    def fit(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            next_z = self.live.of_state(batch.next_obs)
        predicted = self.live.of_action(z := self.live.of_state(batch.obs), batch.action)
        with in_mode(self, training=True):
            return self.descend(F.mse_loss(predicted, next_z), batch, batch.obs, batch.action, z, predicted)

    def is_about_to_move(self) -> bool:
        """Pretraining ends with a renewal, so the later ones fall with those of TD7's targets."""
        return self.updates.is_multiple_of(self.fixed_for, offset=1 - self.pretrain_steps)

    def update(self, batch: Batch) -> Metrics:
        metrics, renews = self.fit(batch), self.is_about_to_move()
        self.updates.tick()
        if renews:
            follow(self.fixed_encoder, self.live, 1.0)
        return metrics
