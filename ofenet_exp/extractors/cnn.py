"""Convolutions over a stack of frames, trained by the agent's value loss. The rest passes as it is."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import torch
from annotated_types import Le, MaxLen, MinLen
from torch import Tensor, nn

from ofenet_exp.interfaces import Extractor, Settings, Setup, Size, Spaces
from ofenet_exp.nets.footprint import mlp_bytes

Layers = Sequence[tuple[Size, Size, Size]]  # the channels, kernel and stride of each
_NATURE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. 2015
_SMALL = ((16, 3, 1),)


def _side_after(side: int, layers: Layers) -> int:
    for _, kernel, stride in layers:
        side = max(0, (side - kernel) // stride + 1)
    return side


def _layers_for(convolutions: Layers | Literal["auto"], spaces: Spaces) -> Layers:
    if convolutions != "auto":
        return convolutions
    return _NATURE if _side_after(min(spaces.image[1:]), _NATURE) else _SMALL


def _brightest_for(brightest: Any, spaces: Spaces) -> Any:
    """One bound, or one for each channel."""
    if brightest != "auto":
        return brightest
    return list(spaces.brightest) if len(set(spaces.brightest)) > 1 else max(spaces.brightest, default=255)


class CNN(Extractor):
    trained_by_agent = True
    reads_images = True
    graph_safe = True
    brightest: Tensor

    def __init__(
        self,
        setup: Setup,
        *,
        frame_stack: Annotated[Size, Le(64)] = 4,
        convolutions: Annotated[Layers, MinLen(1), MaxLen(100)] | Literal["auto"] = "auto",
        channels: Literal["auto", "first", "last"] | None = "auto",  # the task's codec acts on it
        brightest: Size | Sequence[Size] | Literal["auto"] = "auto",
    ) -> None:
        super().__init__()
        layers, (planes, height, width) = _layers_for(convolutions, setup.spaces), setup.spaces.image
        bounds = torch.tensor(_brightest_for(brightest, setup.spaces)).float().expand(planes)
        self.register_buffer("brightest", bounds.repeat(frame_stack)[:, None, None], persistent=False)
        planes *= frame_stack
        self._shape, self._pixels = (planes, height, width), setup.spaces.pixels
        self.net = nn.Sequential()
        for outputs, kernel, stride in layers:
            self.net.extend([nn.Conv2d(planes, outputs, kernel, stride), nn.ReLU()])
            planes = outputs
        beside = setup.spaces.obs_size - self._pixels
        self.state_size = planes * _side_after(height, layers) * _side_after(width, layers) + beside
        self.state_action_size = self.state_size + setup.spaces.action_size

    @staticmethod
    def check(settings: Settings, spaces: Spaces) -> dict[str, str]:
        planes, height, width = spaces.image
        if isinstance(bounds := settings.get("brightest"), list) and len(bounds) != planes:
            return {"brightest": f"the images have {planes} channels. Give one bound, or one for each."}
        if _side_after(min(height, width), _layers_for(settings["convolutions"], spaces)):
            return {}
        return {"convolutions": f"they leave nothing of a {height} × {width} image. Use smaller kernels."}

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        bounds = (
            {"brightest": _brightest_for(settings["brightest"], spaces)} if "brightest" in settings else {}
        )
        return {"convolutions": list(map(list, _layers_for(settings["convolutions"], spaces))), **bounds}

    @staticmethod
    def footprint(settings: Settings, spaces: Spaces) -> tuple[int, int]:
        layers, (channels, height, width) = _layers_for(settings["convolutions"], spaces), spaces.image
        inputs = [channels * spaces.frames, *(layer[0] for layer in layers)]
        taken = sum(
            mlp_bytes([n * kernel**2, outputs], 0)
            for n, (outputs, kernel, _) in zip(inputs, layers, strict=False)
        )
        return inputs[-1] * _side_after(height, layers) * _side_after(width, layers), taken

    def encode(self, obs: Tensor) -> Tensor:
        z = self.net(obs[:, : self._pixels].unflatten(-1, self._shape) / self.brightest).flatten(1)
        return torch.cat([z, obs[:, self._pixels :]], dim=-1) if obs.shape[1] > self._pixels else z

    def encode_action(self, z: Tensor, action: Tensor) -> Tensor:
        return torch.cat([z, action], dim=-1)
