"""The squashed Gaussian head, forward and backward by hand."""

import math

import numpy as np

from ofenet_exp.nets.gaussian import LOG_STD_MAX, LOG_STD_MIN

_CONSTANT = 0.5 * math.log(2 * math.pi) + 2 * math.log(2)


class Sample:
    """Actions from the actor's output, [stack, 2 × actions, batch], and noise, [stack, batch, actions]."""

    def __init__(self, output: np.ndarray, noise: np.ndarray) -> None:
        size = noise.shape[-1]
        self._noise, self._raw_log_std = np.ascontiguousarray(noise.mT), output[:, size:]
        self._log_std = np.minimum(np.maximum(self._raw_log_std, LOG_STD_MIN), LOG_STD_MAX)
        self._spread = np.exp(self._log_std) * self._noise
        self._unsquashed = output[:, :size] + self._spread
        self.action = np.tanh(self._unsquashed)

    def log_prob(self) -> np.ndarray:
        twice = 2 * np.abs(self._unsquashed)
        terms = twice + 2 * np.log(1 + np.exp(-twice)) - 0.5 * np.square(self._noise) - self._log_std
        return terms.sum(1) - _CONSTANT * terms.shape[1]

    def backward(self, action_gradient: np.ndarray, log_prob_gradient: float) -> np.ndarray:
        to_mean = action_gradient * (1 - np.square(self.action)) + 2 * log_prob_gradient * self.action
        to_log_std = (to_mean * self._spread - log_prob_gradient) * (self._raw_log_std == self._log_std)
        return np.concatenate([to_mean, to_log_std], axis=1)
