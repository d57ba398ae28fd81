"""The base of the built-in extractors that learn by a loss of their own, to which a subclass can add."""

from typing import Any

import torch
from torch import Tensor

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.interfaces import Batch, Extractor, Metrics
from ofenet_exp.nets.optimizer import Optimizer


class Predictive(Extractor):
    optimizer: Any

    def extra_loss(self, batch: Batch, z_sa: Tensor) -> Tensor:
        """A number to add to its own loss. It trains the features, and any layers that a subclass adds."""
        raise NotImplementedError

    @property
    def has_extra_loss(self) -> bool:
        return type(self).extra_loss is not Predictive.extra_loss

    def adopt_new_parameters(self) -> None:
        if not self.has_extra_loss:
            return
        if self.trained_by_agent:
            raise UsageError("extra_loss needs the extractor's own loss. Leave out extractor.aux_loss=false")
        taken = {p for part in vars(self).values() if isinstance(part, Optimizer) for p in part.parameters}
        self.optimizer.parameters += [p for p in self.parameters() if p.requires_grad and p not in taken]

    def descend(self, loss: Tensor, batch: Batch, *features: Tensor) -> Metrics:
        """One step on its own loss and any extra one. `features` are the pieces of `z_sa`."""
        metrics = {"loss/aux": loss.detach()}
        if self.has_extra_loss:
            extra = self.extra_loss(batch, torch.cat(features, -1))
            loss, metrics["loss/extra"] = loss + extra, extra.detach()
        self.optimizer.minimize(loss)
        return metrics
