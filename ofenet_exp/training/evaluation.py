"""Playing whole episodes, apart from training."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.episodes import Episode, Stream, derive_seed
from ofenet_exp.envs.instance import Instance
from ofenet_exp.interfaces import Transition
from ofenet_exp.nets.generators import GlobalGenerators

Act = Callable[[np.ndarray], np.ndarray]
Reset = Callable[[], None]  # tells a policy that an episode begins
# Without a time limit, a good policy could play one episode for ever.
STEP_CAP = 100_000
ONE_EPISODE = (
    "All of an evaluation's episodes were the same one, since the task ignores reset's seed and each has a "
    "new instance. Draw from self.np_random, or use env.isolation=none."
)


class Evaluator:
    """`on_step` is called before every step, and may raise to abandon the evaluation."""

    def __init__(self, env: Instance, codec: Codec, seed: int, on_step: Callable[[], None]) -> None:
        self.env, self._codec, self._seed, self._on_step = env, codec, seed, on_step
        self.time_limit = env.facts().time_limit
        self._step_cap = self.time_limit or STEP_CAP
        self._tried_one_instance = not env.task.needs_own_process

    def _play(self, episode: Episode, act: Act, forget: bool = True) -> Iterator[Transition]:
        while not episode.over and len(episode.actions) < self._step_cap:
            self._on_step()
            yield episode.step(act(episode.obs[None])[0])
        if forget:
            self.env.forget()

    def played(self, act: Act, episodes: int, reset: Reset = lambda: None) -> Iterator[Episode]:
        """The episodes depend on the run's seed alone: every arm and every evaluation plays the same ones."""
        for number in range(episodes):
            seed = derive_seed(self._seed, Stream.EVALUATION_EPISODES, number)
            with GlobalGenerators(torch.device("cpu")).borrowed(seed):
                episode = Episode(self.env, self._codec, seed)
                reset()
                for _ in self._play(episode, act):
                    pass
            yield episode

    def episodes(self, act: Act) -> Iterator[list[Transition]]:
        for number in itertools.count():
            seed = derive_seed(self._seed, Stream.DIAGNOSIS, number)
            yield list(self._play(Episode(self.env, self._codec, seed), act))

    def hides_variety(self, episodes: Sequence[Episode], act: Act, reset: Reset) -> bool:
        """Whether all the episodes were one, only because each had a new instance. It is tried once."""
        outcomes = {(episode.opening.tobytes(), episode.total_reward) for episode in episodes}
        if len(outcomes) > 1 or len(episodes) == 1 or self._tried_one_instance:
            return False
        for seed in range(2):
            with GlobalGenerators(torch.device("cpu")).borrowed(seed):
                episode = Episode(self.env, self._codec, seed)
                reset()
                for _ in self._play(episode, act, forget=bool(seed)):
                    pass
        self._tried_one_instance = True
        return (episode.opening.tobytes(), episode.total_reward) not in outcomes

    @property
    def cut_note(self) -> str:
        return (
            f"Evaluation cut episodes short at {self._step_cap:,} steps, so its returns lack the rest. "
            "Set env.eval_kwargs.max_episode_steps to the length that should count."
        )


def scores(episodes: Sequence[Episode]) -> dict[str, float]:
    returns, successes = [e.total_reward for e in episodes], [e.success for e in episodes]
    row = {"eval/return": float(np.mean(returns)), "eval/return_std": float(np.std(returns))}
    if any(success is not None for success in successes):  # some tasks say it only when it is true
        row["eval/success"] = float(np.mean([success or 0 for success in successes]))
    if cut := sum(not episode.over for episode in episodes):
        row["eval/cut_episodes"] = cut
    return row
