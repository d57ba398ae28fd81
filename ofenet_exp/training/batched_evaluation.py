"""Evaluation on a batched simulator: its rows play side by side, and each row's first episode counts."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.episodes import Episode, Stream, derive_seed
from ofenet_exp.envs.instance import Instance
from ofenet_exp.envs.task import Task
from ofenet_exp.envs.vector import VECTOR
from ofenet_exp.envs.vector_episodes import VectorEpisodes
from ofenet_exp.envs.wrappers import SUCCESS
from ofenet_exp.interfaces import Transition
from ofenet_exp.nets.generators import GlobalGenerators
from ofenet_exp.training.evaluation import Act, Evaluator, Reset

_MOST_ROWS = 100


def with_a_row_for_each(task: Task, episodes: int) -> Task:
    return dataclasses.replace(task, rows=min(episodes, _MOST_ROWS)) if task.api == VECTOR else task


def evaluator_of(env: Instance, codec: Codec, seed: int, on_step: Callable[[], None]) -> Evaluator:
    return (BatchedEvaluator if env.task.rows else Evaluator)(env, codec, seed, on_step)


class _RowsEpisode(Episode):
    """The record of one row's episode."""

    def __init__(self, opening: np.ndarray, success_lasts: bool) -> None:
        self.obs = self.opening = opening
        self.actions, self.total_reward, self._info = [], 0.0, {}
        self.over = self.was_truncated = False
        self._success_lasts = success_lasts

    def record(self, step: Transition, rows: VectorEpisodes, row: int) -> None:
        self.actions.append(step.action[row])
        self.obs, self.total_reward = step.next_obs[row], self.total_reward + float(rows.rewards[row])
        self.over = bool(step.terminated[row] or step.truncated[row])
        self.was_truncated = self.over and not step.terminated[row]
        if not (self._success_lasts and self.success):
            self._info = {} if rows.successes is None else {SUCCESS[0]: rows.successes[row]}


class BatchedEvaluator(Evaluator):
    """A row that has finished plays on, uncounted. Counting its next episodes would favour the short ones."""

    def played(self, act: Act, episodes: int, reset: Reset = lambda: None) -> Iterator[Episode]:
        batches = (self._batch(act, reset, number) for number in itertools.count())
        return itertools.islice(itertools.chain.from_iterable(batches), episodes)

    def _batch(self, act: Act, reset: Reset, number: int) -> Sequence[Episode]:
        seed = derive_seed(self._seed, Stream.EVALUATION_EPISODES, number)
        with GlobalGenerators(torch.device("cpu")).borrowed(seed):
            rows = VectorEpisodes(self.env, self._codec, seed)
            episodes = [_RowsEpisode(obs, self.env.task.success == "any") for obs in rows.obs]
            reset()
            for _ in range(self._step_cap):
                if not (playing := [row for row, episode in enumerate(episodes) if not episode.over]):
                    break
                self._on_step()
                step, _ = rows.step(act(rows.obs))
                for row in playing:
                    episodes[row].record(step, rows, row)
        self.env.forget()
        return episodes

    def episodes(self, act: Act) -> Iterator[list[Transition]]:
        """Those of the first row. The others play at random."""
        for number in itertools.count():
            seed = derive_seed(self._seed, Stream.DIAGNOSIS, number)
            rows, generator = VectorEpisodes(self.env, self._codec, seed), np.random.default_rng(seed)
            steps: list[Transition] = []
            for _ in range(self._step_cap):
                self._on_step()
                others = (self._codec.random_action(generator, obs) for obs in rows.obs[1:])
                step, _ = rows.step(np.array([act(rows.obs[:1])[0], *others]))
                steps.append(Transition(*(part[:1] for part in step)))
                if step.terminated[0] or step.truncated[0]:
                    break
            self.env.forget()
            yield steps

    def finds_variety(self, episodes: Sequence[Episode], act: Act, reset: Reset) -> bool:
        return False  # the episodes share an instance as it is
