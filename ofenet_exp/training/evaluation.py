"""Playing whole episodes, apart from training."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch

from ofenet_exp.envs.build import is_known
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.episodes import Episode, Stream, derive_seed
from ofenet_exp.envs.instance import Instance
from ofenet_exp.interfaces import Transition
from ofenet_exp.nets.generators import GlobalGenerators

Act = Callable[[np.ndarray], np.ndarray]
Reset = Callable[[], None]  # tells a policy that an episode begins
# Without a time limit, a good policy could play one episode for ever.
STEP_CAP = 100_000
_UNREPEATABLE = (
    "The task is unrepeatable: one seed and the same actions gave two different episodes. So the run cannot "
    "be repeated or resumed exactly, and each evaluation has other episodes. Draw from self.np_random."
)


class Evaluator:
    """`on_step` is called before every step, and may raise to abandon the evaluation."""

    def __init__(self, env: Instance, codec: Codec, seed: int, on_step: Callable[[], None]) -> None:
        self.env, self._codec, self._seed, self._on_step = env, codec, seed, on_step
        self.time_limit = env.facts().time_limit
        self._step_cap = self.time_limit or STEP_CAP
        self._tried_one_instance = not env.task.needs_own_process
        self.shares_instance = False  # among the episodes of one evaluation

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
                for _ in self._play(episode, act, forget=not self.shares_instance or number + 1 == episodes):
                    pass
            yield episode

    def episodes(self, act: Act) -> Iterator[list[Transition]]:
        for number in itertools.count():
            seed = derive_seed(self._seed, Stream.DIAGNOSIS, number)
            yield list(self._play(Episode(self.env, self._codec, seed), act))

    def finds_variety(self, episodes: Sequence[Episode], act: Act, reset: Reset) -> bool:
        """Whether all the episodes were one, only because each had a new instance. From then on they share.

        Such a task steps through its scenarios by counting its resets. It is tried once.
        """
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
        self.shares_instance = (episode.opening.tobytes(), episode.total_reward) not in outcomes
        return self.shares_instance

    def unrepeatable(self, first: Episode, act: Act, reset: Reset) -> str | None:
        """The note for a task on which an evaluation's first episode does not come again."""
        if is_known(self.env.task.id) and not self.env.task.foreign_wrappers:
            return None
        (again,) = self.played(act, 1, reset)
        same = np.array_equal(again.obs, first.obs) and again.total_reward == first.total_reward
        return None if same else _UNREPEATABLE

    def own_clock(self, episodes: Sequence[Episode]) -> str | None:
        """What to say if the task ends its episodes at a fixed step, short of the limit that was given.

        Past `STEP_CAP`, that limit still lets them end.
        """
        asked, lengths = self.env.task.asked_limit, {len(e.actions) for e in episodes if e.was_truncated}
        if not asked or len(lengths) != 1 or min(lengths) >= min(asked, STEP_CAP + 1):
            return None
        task, (length,) = self.env.task, lengths
        skips = round(asked / length)
        if len(task.all_wrappers) > len(task.wrapper_limits) and skips > 1 and -(-asked // skips) == length:
            return None  # a wrapper skips frames, which the limit counts
        generator = np.random.default_rng(0)
        (other,) = self.played(
            lambda obs: np.array([self._codec.random_action(generator, o) for o in obs]), 1
        )
        if not other.was_truncated or len(other.actions) != length:
            return None
        return (
            f"The task truncates its episodes at step {length:,} by itself, so the limit of "
            f"{asked:,} does nothing. Give the task's own argument for it in env.kwargs, or drop the limit."
        )

    @property
    def cut_note(self) -> str:
        return (
            f"Evaluation cut episodes short at {self._step_cap:,} steps, so its returns lack the rest. "
            "Set env.eval_kwargs.max_episode_steps to the length that should count."
        )


def scores(episodes: Sequence[Episode], logged_before: Iterable[str] = ()) -> dict[str, float]:
    returns, successes = [e.total_reward for e in episodes], [e.success for e in episodes]
    row = {"eval/return": float(np.mean(returns)), "eval/return_std": float(np.std(returns))}
    if any(success is not None for success in successes):  # some tasks say it only when it is true
        row["eval/success"] = float(np.mean([success or 0 for success in successes]))
    if cut := sum(not episode.over for episode in episodes):
        row["eval/cut_episodes"] = cut
    return row | {name: 0.0 for name in logged_before if name not in row}
