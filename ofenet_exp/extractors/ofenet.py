"""OFENet (Ota et al. 2020): wide features, learned by predicting the next observation."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofenet_exp.interfaces import Batch, Count, Extractor, Metrics, Rate, Settings, Setup, Size, Spaces
from ofenet_exp.nets.mlp import linear

_ACTIVATIONS = {"silu": nn.SiLU, "relu": nn.ReLU}


class DenseBranch(nn.Module):
    """Each layer's output is joined to its input."""

    def __init__(self, inputs: int, layers: int, units: int, batch_norm: bool, activation: str) -> None:
        super().__init__()
        self.outputs = inputs + layers * units
        self.layers = nn.ModuleList(
            nn.Sequential(
                linear(width, units),
                nn.BatchNorm1d(units, eps=1e-3, momentum=0.01) if batch_norm else nn.Identity(),
                _ACTIVATIONS[activation](),
            )
            for width in range(inputs, self.outputs, units)
        )

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = torch.cat([x, layer(x)], dim=-1)
        return x


class OFENet(Extractor):
    def __init__(
        self,
        setup: Setup,
        *,
        layers: Size = 8,
        units: Size = 30,
        batch_norm: bool = True,
        activation: Literal["silu", "relu"] = "silu",
        target_dim: Size | Literal["auto", "all"] = "all",
        lr: Rate = 3e-4,
        batch_size: Size = 256,
        pretrain_steps: Count = 10_000,
        updates_per_step: Count = 1,
    ) -> None:
        super().__init__()
        spaces = setup.spaces
        self.batch_size, self.pretrain_steps = batch_size, pretrain_steps
        self.updates_per_step = updates_per_step
        self.target_dim = target_dim if isinstance(target_dim, int) else spaces.obs_size
        self.state_branch = DenseBranch(spaces.obs_size, layers, units, batch_norm, activation)
        self.state_size = self.state_branch.outputs
        self.action_branch = DenseBranch(
            self.state_size + spaces.action_size, layers, units, batch_norm, activation
        )
        self.state_action_size = self.action_branch.outputs
        self.head = linear(self.state_action_size, self.target_dim)
        self.optimizer = setup.optimizer(self.parameters(), lr)
        self.eval()

    @staticmethod
    def check(settings: Settings, spaces: Spaces) -> dict[str, str]:
        problems = {}
        if isinstance(settings["target_dim"], int) and settings["target_dim"] > spaces.obs_size:
            problems["target_dim"] = (
                f"the observation has only {spaces.obs_size} entries. Use at most that, or auto or all."
            )
        if settings["batch_norm"] and settings["batch_size"] < 2:
            problems["batch_size"] = (
                "batch norm needs 2 or more. Raise it, or set extractor.batch_norm=false."
            )
        return problems

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        return {} if isinstance(settings["target_dim"], int) else {"target_dim": spaces.obs_size}

    def encode(self, obs: Tensor) -> Tensor:
        return self.state_branch(obs)

    def encode_action(self, z: Tensor, action: Tensor) -> Tensor:
        return self.action_branch(torch.cat([z, action], dim=-1))

    def update(self, batch: Batch) -> Metrics:
        self.train()  # the only place where batch norm uses, and tracks, the batch's statistics
        prediction = self.head(self.encode_action(self.encode(batch.obs), batch.action))
        self.eval()
        loss = F.mse_loss(prediction, batch.next_obs[:, : self.target_dim])
        self.optimizer.minimize(loss)
        return {"loss/aux": loss.detach()}
