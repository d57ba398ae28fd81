"""FlashSAC's exploration: one draw of the policy's noise is held for several steps."""

import torch
from torch import Tensor, nn


class HeldNoise(nn.Module):
    """For k steps, with a chance in proportion to 1 / k², also across an episode's end."""

    noise: Tensor
    steps_left: Tensor
    chances: Tensor  # of at most k steps

    def __init__(self, num_envs: int, action_size: int, longest: int) -> None:
        super().__init__()
        weights = torch.arange(1.0, longest + 1) ** -2
        self.register_buffer("chances", (weights.cumsum(0) / weights.sum())[:-1])
        self.register_buffer("noise", torch.zeros(num_envs, action_size))
        self.register_buffer("steps_left", torch.zeros(num_envs, 1))

    def forward(self) -> Tensor:
        is_over = self.steps_left == 0
        further = (torch.rand_like(self.steps_left) > self.chances).sum(1, keepdim=True)
        self.steps_left.copy_(further.where(is_over, self.steps_left - 1))
        return self.noise.copy_(torch.randn_like(self.noise).where(is_over, self.noise))
