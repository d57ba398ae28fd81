"""A run's experience as a dataset: the episodes of its buffer, or new ones of its policy."""

import contextlib
import copy
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ofenet_exp.basics.errors import Diverged, UsageError
from ofenet_exp.envs.batches import mapped
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.episodes import Episode, Stream, derive_seed
from ofenet_exp.envs.instance import Instance
from ofenet_exp.envs.isolated import instance_of
from ofenet_exp.envs.parallel import PETTINGZOO
from ofenet_exp.envs.task import Task
from ofenet_exp.envs.team_codec import codec_of
from ofenet_exp.nets.generators import GlobalGenerators
from ofenet_exp.runs.folder import Run
from ofenet_exp.runs.identity import show
from ofenet_exp.training.data.minari_folder import library, write_dataset
from ofenet_exp.training.data.run_buffer import INSTEAD, open_run
from ofenet_exp.training.data.steps import Steps
from ofenet_exp.training.evaluation import STEP_CAP
from ofenet_exp.training.policy_file import read_policy_of
from ofenet_exp.training.saved_policy import Allowed, SavedPolicy, load_policy


def _joined(pieces: Sequence[Steps]) -> Steps:
    return Steps._make(mapped(lambda *p: None if p[0] is None else np.concatenate(p), *pieces))


def _span(steps: Steps, start: int, stop: int) -> Steps:
    return Steps._make(mapped(lambda part: None if part is None else part[start:stop], steps))


def episodes_in(pieces: Iterable[Steps]) -> Iterator[Steps]:
    """The last step of all has to end one."""
    begun: list[Steps] = []
    for steps in pieces:
        start = 0
        for stop in (np.flatnonzero(steps.terminals | steps.timeouts) + 1).tolist():
            yield _joined([*begun, _span(steps, start, stop)])
            begun, start = [], stop
        begun.append(_span(steps, start, len(steps.rewards)))


class _Recorder:
    """Stands between an episode and its instance, and keeps what passes in the task's own units."""

    def __init__(self, env: Instance) -> None:
        self._env, self.observations, self.actions, self.rewards = env, list[Any](), list[Any](), list[Any]()

    def reset(self, seed: int) -> Any:
        result = self._env.reset(seed)
        self.observations.append(copy.deepcopy(result[0]))
        return result

    def step(self, action: Any) -> Any:
        self.actions.append(copy.copy(action))
        result = self._env.step(action)
        self.observations.append(copy.deepcopy(result[0]))
        self.rewards.append(np.asarray(result[1]).item())
        return result


def _play(policy: SavedPolicy, env: Instance, seed: int, most_steps: int) -> Steps:
    recorder: Any = _Recorder(env)
    episode, spaces = Episode(recorder, policy.codec, seed), policy.codec.spaces
    masks = [spaces.mask_of(episode.obs)]
    policy.reset()
    while not episode.over and len(episode.actions) < most_steps:
        episode.step(policy.act(episode.obs[None])[0])
        masks.append(spaces.mask_of(episode.obs))
    seen = mapped(lambda *parts: np.array(parts), *recorder.observations)
    last = np.arange(len(episode.actions)) == len(episode.actions) - 1
    terminated = episode.over and not episode.was_truncated
    return Steps(
        mapped(lambda part: part[:-1], seen),
        np.array(recorder.actions),
        np.array(recorder.rewards, float),
        mapped(lambda part: part[1:], seen),
        last & terminated,
        last & (not terminated),
        (np.array(masks[:-1]), np.array(masks[1:])) if spaces.masked else None,
    )


def played_episodes(policy: SavedPolicy, env: Instance, count: int) -> Iterator[Steps]:
    """They are not those of any evaluation, so a run that learns from them is not scored on them."""
    most_steps = env.facts().time_limit or STEP_CAP
    for number in range(count):
        seed = derive_seed(policy.description["seed"], Stream.EXPORTED_EPISODES, number)
        with GlobalGenerators(torch.device("cpu")).borrowed(seed):
            steps = _play(policy, env, seed, most_steps)
        yield steps


def _buffers_episodes(run: Run) -> Iterator[Steps]:
    data = open_run(run)
    for key, value in data.shaped_by.items():
        raise UsageError(
            f"its buffer has passed through {key}={show(value)}, unlike the task's steps. {INSTEAD}"
        )
    return episodes_in(data.pieces())


def _export(run: Run, folder: Path, count: int | None, allow: Allowed) -> tuple[int, int]:
    library()
    config, described = run.config(), read_policy_of(run)[0]
    if (task := Task.of({**config["env"], "train_wrappers": ()})).api == PETTINGZOO:
        raise UsageError("it is a run of several agents, whose steps no dataset holds")
    with contextlib.closing(instance_of(task, derive_seed(config["seed"], Stream.BUILDING))) as env:
        facts, trained = env.facts(), Codec(described["spaces"])
        reading = trained.frames, trained.spaces.masked, trained.channels
        if codec_of(facts.observation_space, facts.action_space, *reading).spaces != trained.spaces:
            raise UsageError(f"{task.id} no longer has the spaces that it was trained on")
        episodes = (
            played_episodes(load_policy(run.path, allow), env, count) if count else _buffers_episodes(run)
        )
        what = f"Episodes of the policy of step {described['step']}" if count else "The replay buffer"
        return write_dataset(folder, episodes, env, f"{what} of {run.arm}/{run.path.name}, on {task.id}.")


def export_dataset(run: Run, folder: Path, count: int | None, allow: Allowed = ()) -> tuple[int, int]:
    """Of the task that it trained on, without `env.train_wrappers`. Returns its episodes and its steps."""
    if not run.exists():
        raise UsageError(f"--data needs a run's folder, such as .../seed0, and {run.path} is none.")
    if count is not None and count < 1:
        raise UsageError(f"--episodes {count}: give 1 or more.")
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(f"{folder} exists already. Give a new folder, or delete that one")
        return _export(run, folder.resolve(), count, allow)
    except Diverged as quantity:
        raise UsageError(f"Cannot export {run.path}: an episode gave a non-finite {quantity}.") from None
    except (UsageError, OSError) as error:
        raise UsageError(f"Cannot export {run.path}: {str(error).rstrip('.')}.") from None
