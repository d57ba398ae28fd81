"""Playing whole episodes, apart from training."""

import itertools
from collections.abc import Callable, Iterator

import gymnasium as gym
import numpy as np
import torch

from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.episodes import Episode, Stream, derive_seed
from ofenet_exp.interfaces import Transition
from ofenet_exp.training.state import GlobalGenerators

Act = Callable[[np.ndarray], np.ndarray]
# Without a time limit, a good policy could play one episode for ever.
STEP_CAP = 27_000


class Evaluator:
    """`on_step` is called before every step, and may raise to abandon the evaluation."""

    def __init__(self, env: gym.Env, codec: Codec, seed: int, on_step: Callable[[], None]) -> None:
        self.env, self._codec, self._seed, self._on_step = env, codec, seed, on_step
        self.step_cap = env.spec.max_episode_steps if env.spec and env.spec.max_episode_steps else STEP_CAP

    def _play(self, episode: Episode, act: Act) -> Iterator[Transition]:
        while not episode.over and len(episode.actions) < self.step_cap:
            self._on_step()
            yield episode.step(act(episode.obs[None])[0])

    def returns(self, act: Act, episodes: int) -> Iterator[float]:
        """The episodes depend on the run's seed alone: every arm and every evaluation plays the same ones."""
        for number in range(episodes):
            seed = derive_seed(self._seed, Stream.EVALUATION_EPISODES, number)
            with GlobalGenerators(torch.device("cpu")).borrowed(seed):
                episode = Episode(self.env, self._codec, seed)
                for _ in self._play(episode, act):
                    pass
            yield episode.total_reward

    def episodes(self, act: Act) -> Iterator[list[Transition]]:
        for number in itertools.count():
            seed = derive_seed(self._seed, Stream.DIAGNOSIS, number)
            yield list(self._play(Episode(self.env, self._codec, seed), act))
