"""The intrinsic curiosity module (Pathak et al. 2017): a reward for what a forward model cannot predict."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ofenet_exp.interfaces import Setup
from ofenet_exp.nets.mlp import mlp

_FEATURES, _HIDDEN, _BATCH = 32, (64,), 64
_FORWARD_WEIGHT, _INVERSE_WEIGHT = 0.2, 0.8


class Curiosity(nn.Module):
    """It reads the extractor's features, and never trains the extractor."""

    def __init__(self, setup: Setup, inputs: int) -> None:
        super().__init__()
        self.spaces = setup.spaces
        self.embed = mlp(inputs, _HIDDEN, _FEATURES)
        self.inverse_model = mlp(2 * _FEATURES, _HIDDEN, self.spaces.action_size)
        self.forward_model = mlp(_FEATURES + self.spaces.action_size, _HIDDEN, _FEATURES)
        self.optimizer = setup.optimizer(self.parameters())

    def errors(self, z: Tensor, action: Tensor, next_z: Tensor) -> tuple[Tensor, Tensor]:
        """Each transition's forward and inverse error. Only the inverse one shapes the embedding."""
        now, then = self.embed(z), self.embed(next_z)
        guess = self.inverse_model(torch.cat([now, then], dim=1))
        if self.spaces.discrete:
            action = action.view(len(z), -1)
            parts = zip(guess.split(self.spaces.choices or guess.shape[1], 1), action.unbind(1), strict=True)
            inverse = torch.stack([F.cross_entropy(*part, reduction="none") for part in parts]).mean(0)
            action = self.spaces.one_hot(action)
        else:
            action = action.clamp(-1, 1)
            inverse = (guess - action).square().mean(1)
        prediction = self.forward_model(torch.cat([now.detach(), action], dim=1))
        return (prediction - then.detach()).square().sum(1) / 2, inverse

    def surprise_then_learn(self, z: Tensor, action: Tensor, next_z: Tensor) -> tuple[Tensor, Tensor]:
        """The forward errors as the models stood, and the loss in one pass of learning from them."""
        with torch.no_grad():
            surprise = self.errors(z, action, next_z)[0]
        losses = []
        for rows in torch.randperm(len(z), device=z.device).split(_BATCH):
            forward, inverse = self.errors(z[rows], action[rows], next_z[rows])
            loss = (_FORWARD_WEIGHT * forward + _INVERSE_WEIGHT * inverse).mean()
            self.optimizer.minimize(loss)
            losses.append(loss.detach())
        return surprise, torch.stack(losses).mean()
