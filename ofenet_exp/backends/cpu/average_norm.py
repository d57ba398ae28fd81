"""`average_l1_norm` of nets/embedded.py, forward and backward."""

import numpy as np
import torch

from ofenet_exp.backends.cpu.scratch import Shared, zeros
from ofenet_exp.nets.embedded import LEAST_AVERAGE


class AverageNorm:
    def __init__(self, output: Shared) -> None:
        self._output = output
        self._scratch = zeros(*output.a.shape)
        self.gradient = zeros(*output.a.shape).a  # of the output, for the caller to fill
        self._shares = np.full((1, output.a.shape[1]), 1 / output.a.shape[1], np.float32)

    def forward(self, x: np.ndarray) -> None:
        self._average = self._shares @ np.abs(x, out=self._scratch.a)
        self._scale = 1 / np.maximum(self._average, LEAST_AVERAGE)
        np.multiply(x, self._scale, out=self._output.a)

    def backward(self) -> np.ndarray:
        """Turns `gradient` into the input's."""
        gradient, scratch = self.gradient, self._scratch
        along = self._shares @ np.multiply(gradient, self._output.a, out=scratch.a)
        along *= self._average >= LEAST_AVERAGE
        torch.sign(self._output.t, out=scratch.t)
        gradient -= np.multiply(scratch.a, along, out=scratch.a)
        gradient *= self._scale
        return gradient
