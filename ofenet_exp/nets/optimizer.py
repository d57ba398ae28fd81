"""The `optim` group's choice, applied to one set of parameters."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

_DEVICE_OPTIONS = ("fused", "foreach", "capturable")


class Optimizer:
    def __init__(
        self,
        kind: type[torch.optim.Optimizer],
        options: Mapping[str, Any],
        parameters: Iterable[nn.Parameter],
        lr: float | None = None,
        decay: bool = True,
        beta1: float | None = None,
    ) -> None:
        self.kind = kind
        self.options = {**options} if lr is None else {**options, "lr": lr}
        if not decay and self.options.get("weight_decay"):
            self.options["weight_decay"] = 0.0
        if beta1 is not None and "betas" in self.options:
            self.options["betas"] = (beta1, *self.options["betas"][1:])
        self.parameters = list(parameters)
        self._engine: Any = None
        self._scaled = False

    @property
    def engine(self) -> Any:
        """Built on first use: torch's first optimiser takes seconds, and the kernel's step needs none."""
        if self._engine is None:
            on_gpu = self.parameters[0].is_cuda and self.kind in (torch.optim.Adam, torch.optim.AdamW)
            defaults = {"fused": True} if on_gpu else {}
            self._engine = self.kind(self.parameters, **{**defaults, **self.options})
        return self._engine

    def minimize(self, loss: Tensor, max_norm: float | None = None, lr_share: Tensor | float = 1.0) -> None:
        for parameter in self.parameters:
            parameter.grad = None
        loss.backward(inputs=self.parameters)
        self._step(max_norm, lr_share)

    def _step(self, max_norm: float | None, lr_share: Tensor | float) -> None:
        if max_norm:
            nn.utils.clip_grad_norm_(self.parameters, max_norm)
        # Without a share, an optimiser may be adapting its own rate.
        if isinstance(lr_share, Tensor) or lr_share != 1 or self._scaled:
            self.engine.param_groups[0]["lr"], self._scaled = lr_share * self.engine.defaults["lr"], True
        self.engine.step()

    def reset(self) -> None:
        """As before its first step. A graph holds the addresses of the state, which it can only clear."""
        if any(self.options.get(name) for name in ("capturable", "fused")):
            for state in tree_leaves(list(self.engine.state.values())):
                state.zero_()
        else:
            self._engine = None

    def state_dict(self) -> dict[str, Any]:
        """In torch's own layout, without the options that tie it to a device."""
        state = self.engine.state_dict()
        groups = [
            {k: v for k, v in group.items() if k not in _DEVICE_OPTIONS} for group in state["param_groups"]
        ]
        for group in groups:
            if isinstance(group.get("lr"), Tensor):
                group["lr"] = float(group["lr"])
        return {**state, "param_groups": groups, **({"scaled": True} if self._scaled else {})}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._scaled = state.get("scaled", False)  # or a share that returns to 1 would keep the last rate
        pairs = zip(self.engine.state_dict()["param_groups"], state["param_groups"], strict=True)
        self.engine.load_state_dict({**state, "param_groups": [{**own, **stored} for own, stored in pairs]})
