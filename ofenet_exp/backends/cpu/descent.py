"""The optimiser that works with the fast forms. Adam's and RMSprop's steps are descent.c's."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from ofenet_exp.backends.cpu import passes
from ofenet_exp.backends.cpu.native import kernels
from ofenet_exp.nets.optimizer import Optimizer

_ADAM = ("lr", "betas", "eps", "weight_decay", "decoupled_weight_decay"), ("exp_avg_sq", "exp_avg")
# For each kind: the options that the kernel knows, and the moments under torch's names.
_KNOWN: dict[type, tuple[Sequence[str], Sequence[str]]] = {
    torch.optim.Adam: _ADAM,
    torch.optim.AdamW: _ADAM,
    torch.optim.RMSprop: (("lr", "alpha", "eps", "weight_decay"), ("square_avg",)),
}


def is_packed(tensor: Tensor) -> bool:
    return tensor.dtype is torch.float32 and tensor.is_contiguous()


def _make_any_tape_void() -> None:
    torch.zeros(()).item()  # as any reading of a tensor does


class KernelOptimizer(Optimizer):
    """Its state is laid out as torch's. Torch's own takes over whenever the kernel will not do."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        known, self._moments = _KNOWN.get(self.kind, ((), ()))
        self._is_known = bool(known) and not any(v for name, v in self.options.items() if name not in known)
        self._state: dict[Tensor, dict[str, Tensor]] = {}

    @property
    def uses_kernel(self) -> bool:
        return self._is_known and self._engine is None

    @property
    def engine(self) -> Any:
        (engine := super().engine).state.update(self._state)
        self._state = {}
        return engine

    def minimize(self, loss: Tensor, max_norm: float | None = None, lr_share: Tensor | float = 1.0) -> None:
        with passes.only_for(self.parameters):
            super().minimize(loss, max_norm, lr_share)
        if is_in_torch_dispatch_mode():  # the tape will use the gradients' memory again
            for weight in self.parameters:
                weight.grad = None

    def _step(self, max_norm: float | None, lr_share: Tensor | float) -> None:
        rows = [(weight, weight.grad, None) for weight in self.parameters if weight.grad is not None]
        if self.uses_kernel and all(is_packed(w) and not g.is_sparse and is_packed(g) for w, g, _ in rows):
            return self.descend(rows, lr_share, max_norm)
        _make_any_tape_void()  # torch's optimisers keep numbers in Python
        super()._step(max_norm, lr_share)

    def descend(
        self,
        rows: Iterable[tuple[Tensor, Tensor, Tensor | None]],
        lr_share: Tensor | float,
        max_norm: float | None = None,
        tau: float = 0.0,
        members: tuple[int, int] = (0, 1),
    ) -> None:
        """A row is a weight, its gradient and any target. The gradients may be of `members`: first, count."""
        options = self.options
        tensors: list[Any] = []
        for row in rows:
            tensors += (*row, *self._state_of(row[0]).values(), None)[:6]
        betas = options.get("betas") or (0, options["alpha"])
        decoupled = self.kind is torch.optim.AdamW or bool(options.get("decoupled_weight_decay"))
        rule = lr_share * options["lr"], *betas, options["eps"], options.get("weight_decay", 0), decoupled
        kernels.descend((*rule, max_norm or 0, tau, *members, *tensors))
        torch.autograd.graph.increment_version(tensors[::6])

    def _state_of(self, weight: Tensor) -> dict[str, Tensor]:
        if (state := self._state.get(weight)) is None:
            _make_any_tape_void()  # or each replay would clear the state
            moments = {name: torch.zeros(weight.shape) for name in self._moments}
            state = self._state[weight] = {"step": torch.zeros(()), **moments}
        return state

    def reset(self) -> None:
        """In place, since a tape holds the addresses."""
        super().reset()
        for state in self._state.values():
            torch._foreach_zero_(list(state.values()))

    def state_dict(self) -> dict[str, Any]:
        if not self.uses_kernel:
            return super().state_dict()
        state = {index: self._state[w] for index, w in enumerate(self.parameters) if w in self._state}
        return {"state": state, "param_groups": [{"params": list(range(len(self.parameters)))}]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if not self.uses_kernel:
            return super().load_state_dict(state)
        self.reset()
        for index, entry in state["state"].items():
            for name, own in self._state_of(self.parameters[index]).items():
                own.copy_(entry[name])
