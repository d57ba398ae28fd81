"""XQC's network (Palenicek et al. 2025), and FlashSAC's residual one."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal

from torch import Tensor, nn

from ofenet_exp.interfaces import Several
from ofenet_exp.nets.mlp import orthogonal

_MOMENTUM = 0.01
_NORMS: dict[str, Callable[[int], nn.Module]] = {
    "batch": lambda width: nn.BatchNorm1d(width, 1e-5, _MOMENTUM),
    "layer": nn.LayerNorm,
    "none": nn.Identity,
}


def batch_normed_mlp(inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
    """Batch norm reads the input, and comes before each ReLU."""
    layers: list[nn.Module] = [nn.BatchNorm1d(inputs, 1e-3, _MOMENTUM)]
    for fan_in, fan_out in pairwise([inputs, *hidden]):
        layers += [orthogonal(fan_in, fan_out), nn.BatchNorm1d(fan_out, 1e-3, _MOMENTUM), nn.ReLU()]
    return nn.Sequential(*layers, orthogonal(hidden[-1], outputs, bias=True))


class Residual(nn.Module):
    """One block for each of `hidden`, `expansion` times as wide inside. Only batch norm reads the input."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        norm: Literal["layer", "batch", "none"] = "layer",
        expansion: Several = 4,
    ) -> None:
        super().__init__()
        width, make_norm = hidden[0], _NORMS[norm]

        def layer(fan_in: int, fan_out: int) -> list[nn.Module]:
            return [orthogonal(fan_in, fan_out, bias=norm == "none"), make_norm(fan_out), nn.ReLU()]

        first = [make_norm(inputs)] if norm == "batch" else []
        self.embedding = nn.Sequential(*first, orthogonal(inputs, width, bias=not first))
        self.blocks = nn.ModuleList(
            nn.Sequential(*layer(width, expansion * each), *layer(expansion * each, width)) for each in hidden
        )
        self.head = nn.Sequential(nn.RMSNorm(width, 1e-6), orthogonal(width, outputs, bias=True))

    def forward(self, x: Tensor) -> Tensor:
        x = self.embedding(x)
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)
