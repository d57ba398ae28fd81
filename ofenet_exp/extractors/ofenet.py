"""OFENet (Ota et al. 2020): wide features, learned by predicting the next observation."""

from typing import Annotated, Any, Literal

import torch.nn.functional as F
from annotated_types import Le
from torch import Tensor, nn

from ofenet_exp.extractors.branches import DenseBranch, MLPBranch, ResidualBranch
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
    Several,
    Size,
    Spaces,
)
from ofenet_exp.interfaces.modes import in_mode
from ofenet_exp.nets.footprint import mlp_bytes
from ofenet_exp.nets.mlp import linear

_ACTIVATIONS = {"silu": nn.SiLU, "relu": nn.ReLU}
_BRANCHES = {"dense": DenseBranch, "mlp": MLPBranch, "resnet": ResidualBranch}


class OFENet(Predictive):
    graph_safe = True
    replayed = ("update",)

    def __init__(
        self,
        setup: Setup,
        *,
        layers: Several = 6,
        units: Many = 40,
        batch_norm: bool = True,
        activation: Literal["silu", "relu"] = "silu",
        target_dim: Size | Literal["auto", "all"] = "all",
        lr: Rate = 3e-4,
        batch_size: BatchSize = 256,
        pretrain_steps: Count = 10_000,
        updates_per_step: Annotated[Count, Le(1_000)] = 1,
        block: Literal["dense", "mlp", "resnet"] = "dense",
        aux_loss: bool = True,
    ) -> None:
        super().__init__()
        spaces = setup.spaces

        def make_layer(inputs: int, outputs: int) -> nn.Sequential:
            norm = nn.BatchNorm1d(outputs, eps=1e-3, momentum=0.01) if batch_norm else nn.Identity()
            return nn.Sequential(linear(inputs, outputs), norm, _ACTIVATIONS[activation]())

        def make_branch(inputs: int) -> nn.Module:
            return _BRANCHES[block](range(inputs, inputs + layers * units + 1, units), make_layer)

        self.state_size = spaces.obs_size + layers * units
        self.state_action_size = self.state_size + spaces.action_size + layers * units
        self.state_branch = make_branch(spaces.obs_size)
        self.action_branch = make_branch(self.state_size + spaces.action_size)
        self.trained_by_agent = not aux_loss
        if aux_loss:
            self.batch_size, self.pretrain_steps = batch_size, pretrain_steps
            self.updates_per_step = updates_per_step
            self.target_dim = target_dim if isinstance(target_dim, int) else spaces.obs_size
            # Torch's smaller initial weights: with Xavier's, pretraining ends at a much higher loss.
            self.head = nn.Linear(self.state_action_size, self.target_dim)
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
        if not settings["aux_loss"]:  # its settings then do nothing, so arms that differ in them are one
            unused = {"pretrain_steps": 0, "updates_per_step": 0, "batch_size": 256, "lr": 3e-4}
            return {**unused, "target_dim": spaces.obs_size}
        return {} if isinstance(settings["target_dim"], int) else {"target_dim": spaces.obs_size}

    @staticmethod
    def footprint(settings: Settings, spaces: Spaces) -> tuple[int, int]:
        added, rows = settings["layers"] * settings["units"], settings["batch_size"]
        widths = range(spaces.obs_size, spaces.obs_size + 2 * added, settings["units"])
        outputs = (settings["units"] if settings["block"] == "dense" else width for width in widths)
        return spaces.obs_size + 2 * added, sum(
            mlp_bytes(layer, rows) for layer in zip(widths, outputs, strict=True)
        )

    def encode(self, obs: Tensor) -> Tensor:
        return self.state_branch(obs)

    def encode_action(self, z: Tensor, action: Tensor) -> Tensor:
        return self.action_branch(z, action)

    def update(self, batch: Batch) -> Metrics:
        with in_mode(self, training=True):
            z_sa = self.encode_action(self.encode(batch.obs), batch.action)
            loss = F.mse_loss(self.head(z_sa), batch.next_obs[:, : self.target_dim])
            return self.descend(loss, batch, z_sa)
