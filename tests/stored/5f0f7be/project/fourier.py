# fourier.py
import torch

from ofenet_exp.interfaces import Extractor, Rate, Setup, Size


class Fourier(Extractor):
    def __init__(self, setup: Setup, *, features: Size = 16, scale: Rate = 1.0):
        super().__init__()
        self.register_buffer("basis", scale * torch.randn(setup.spaces.obs_size, features))
        self.state_size = setup.spaces.obs_size + features
        self.state_action_size = self.state_size + setup.spaces.action_size

    def encode(self, obs):
        return torch.cat([obs, (obs @ self.basis).sin()], dim=-1)

    def encode_action(self, z, action):
        return torch.cat([z, action], dim=-1)
