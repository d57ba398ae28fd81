"""A run's instances of its task: those that it trains on, and the one that it is evaluated on."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.envs.episodes import Stream, TrainingEnvs, derive_seed
from ofenet_exp.envs.isolated import instance_of
from ofenet_exp.envs.task import Task
from ofenet_exp.envs.team_codec import codec_of
from ofenet_exp.envs.vector import VECTOR
from ofenet_exp.envs.vector_episodes import VectorEpisodes
from ofenet_exp.training.batched_evaluation import evaluator_of, with_a_row_for_each
from ofenet_exp.training.evaluation import Evaluator


class Environments:
    """Where a simulator allows one instance on a machine, training and evaluation take turns."""

    def __init__(
        self,
        env: Mapping[str, Any],
        frames: int | None,
        channels: str | None,
        seed: int,
        eval_episodes: int,
        warn: Callable[[str], None],
        on_evaluation_step: Callable[[], None],
    ) -> None:
        task, self._warn = Task.of(env), warn
        self._in_turns = task.isolation == "turns"
        building = derive_seed(seed, Stream.BUILDING)
        if task.api == VECTOR:
            task = dataclasses.replace(task, rows=env["num_envs"])
        instances = [instance_of(task, building) for _ in range(1 if task.rows else env["num_envs"])]
        evaluation = instance_of(with_a_row_for_each(Task.of(env, evaluation=True), eval_episodes), building)
        with contextlib.ExitStack() as cleanup:
            for instance in (*instances, evaluation):
                cleanup.callback(instance.close)
            facts = instances[0].facts()
            spaces = facts.observation_space, facts.action_space
            self.codec = codec_of(*spaces, frames, task.action_masks, channels)
            if not self._in_turns and len(instances) == 1:
                try:
                    evaluation.facts()
                except UsageError:  # if it is not for being the second, it comes again below
                    evaluation.close()
                    self._in_turns = True
            if self._in_turns:
                instances[0].close()
            self.evaluator = evaluator_of(evaluation, self.codec, seed, on_evaluation_step)
            (evaluation.close if self._in_turns else evaluation.forget)()
            self.training: TrainingEnvs | VectorEpisodes = (
                VectorEpisodes(instances[0], self.codec, seed)
                if task.rows
                else TrainingEnvs(instances, self.codec, seed)
            )
            self.first_instance = instances[0]
            self.close = cleanup.pop_all().close

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[Evaluator]:
        if not self._in_turns:
            yield self.evaluator
            return
        state = self.training.state_dict()
        self.training.close()
        yield self.evaluator
        self.evaluator.env.close()
        if not self.training.replay(state):
            self._warn(
                "Evaluation takes turns with training, whose episodes cannot be replayed, so it ends them."
            )
