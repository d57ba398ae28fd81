"""`ofenet eval`."""

import argparse
import contextlib
import os
import sys
from pathlib import Path
from typing import Any, cast

import numpy as np
from gymnasium.spaces import Box

from ofenet_exp.basics.errors import Diverged, UsageError
from ofenet_exp.basics.text import counted, printable
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.episodes import Stream, derive_seed
from ofenet_exp.envs.instance import Instance
from ofenet_exp.envs.isolated import instance_of
from ofenet_exp.envs.limits import LIMIT
from ofenet_exp.envs.observations import NoImages
from ofenet_exp.envs.task import Task
from ofenet_exp.envs.team_codec import TeamCodec, codec_of
from ofenet_exp.envs.trial import try_task
from ofenet_exp.runs import user_modules
from ofenet_exp.runs.code_versions import Code
from ofenet_exp.runs.folder import Run
from ofenet_exp.training import video
from ofenet_exp.training.batched_evaluation import evaluator_of, with_a_row_for_each
from ofenet_exp.training.evaluation import scores
from ofenet_exp.training.saved_policy import SavedPolicy, load_policy
from ofenet_exp.training.session import use_threads

_BOUNDS = ("low", "high", "dtype", "brightest")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="RUN", help="a run's folder, or a policy.safetensors")
    add("words", nargs="*", metavar="KEY=VALUE", help="changes to the task, such as env.kwargs.g=12")
    add("--episodes", type=int, metavar="N", help="default: as many as the run's evaluations had")
    add("--seed", type=int, help="other episodes than those of the run's evaluations")
    add("--video", type=Path, metavar="FILE", help=f"record the first episode ({', '.join(video.SUFFIXES)})")
    trust = "trust a class (module.Class) or an environment's module that the file names; may be repeated"
    add("--allow", action="append", default=[], metavar="NAME", help=trust)


def _task(policy: SavedPolicy, path: Path, allowed: list[str]) -> Task:
    """A run's config may name modules, as it did to train. A lone policy file may not, unless allowed."""
    if Run(path).exists():
        return Task.of(Run(path).config()["env"], evaluation=True)
    task = policy.task
    named = [task.foreign_module, *task.foreign_wrappers]
    if foreign := [printable(name) for name in named if name and name not in allowed]:
        raise UsageError(
            f"{path} was trained on {printable(task.id)}, and playing it would import "
            f"{' and '.join(foreign)}. If you trust that, add --allow {' --allow '.join(foreign)}"
        )
    return task


def _changed(task: Task, words: list[str], codec: Codec) -> Task:
    from ofenet_exp.config.changed_task import changed_task  # Hydra takes a while to import

    task = changed_task(task, words)
    with contextlib.suppress(NoImages):  # `_codec_on` names the spaces
        try_task(task, codec.frames, codec.channels)
    return task


def _layout(description: Any) -> Any:
    """What each entry of an observation or an action stands for, without its bounds."""
    if isinstance(description, list):
        return list(map(_layout, description))
    if not isinstance(description, dict):
        return description
    kept = {key: _layout(value) for key, value in description.items() if key not in _BOUNDS}
    return kept | ({"shape": np.shape(description["low"])} if "low" in description else {})


def _codec_on(env: Instance, trained: Codec, words: list[str]) -> Codec:
    """The policy keeps the units that it was trained in, whatever the changed task's bounds."""
    facts, found = env.facts(), None
    with contextlib.suppress(NoImages):
        reading = trained.frames, trained.spaces.masked, trained.channels
        found = codec_of(facts.observation_space, facts.action_space, *reading)
    if not words:
        if not found or found.spaces != trained.spaces:
            raise UsageError(f"{env.task.id} no longer has the spaces that this policy was trained on.")
        return trained
    is_team = isinstance(trained, TeamCodec)
    compared: Any = dict if is_team else _layout
    if not found or compared(found.description) != compared(trained.description):
        observations = getattr(facts.observation_space, "observations", facts.observation_space)
        raise UsageError(
            f"{' '.join(words)}: the task then has the observations {observations} and the actions "
            f"{facts.action_space}, which are not the policy's. Keep to changes that leave the spaces alone."
        )
    if is_team or trained.spaces.discrete or found.description["action"] == trained.description["action"]:
        return trained
    print(f"note: the policy's actions keep their units, and are clipped to {facts.action_space}.")
    return trained.clipped_to(cast(Box, facts.action_space))


def _changed_code(path: Path) -> list[str]:
    if not (run := Run(path)).exists():
        return []
    return Code.of_run(run, run.recorded_status(), run.config()).differences(
        Code.of_sources(user_modules.imported, {})
    )


def run(args: argparse.Namespace) -> int:
    if args.episodes is not None and args.episodes < 1:
        raise UsageError(f"--episodes {args.episodes}: give 1 or more.")
    if args.seed is not None and args.seed < 0:
        raise UsageError(f"--seed {args.seed}: give 0 or more.")
    sys.path.append(os.getcwd())
    use_threads(1)
    user_modules.watch()
    policy = load_policy(args.path, args.allow)
    task = _task(policy, args.path, args.allow)
    task = _changed(task, args.words, policy.codec) if args.words else task
    task = with_a_row_for_each(task, policy.description["eval_episodes"])
    building = derive_seed(policy.description["seed"], Stream.BUILDING)
    seed = policy.description["seed"] if args.seed is None else args.seed
    count = args.episodes or policy.description["eval_episodes"]

    env = (
        video.recording_env(task, building, args.video, policy.network)
        if args.video
        else instance_of(task, building)
    )
    with contextlib.closing(env):
        evaluator = evaluator_of(env, _codec_on(env, policy.codec, args.words), seed, lambda: None)
        episodes = []
        evaluator.shares_instance = policy.description.get("shares_instance", False)
        try:
            for episode in evaluator.played(policy.act, count, policy.reset):
                episodes.append(episode)
                cut = "" if episode.over else ", cut short"
                print(f"episode {len(episodes)}: return {episode.total_reward:.2f}{cut}", flush=True)
        except Diverged as quantity:
            print(f"error: episode {len(episodes) + 1} gave a non-finite {quantity}.", file=sys.stderr)
            return 1
        if LIMIT in "".join(args.words) and not args.video and (clock := evaluator.own_clock(episodes)):
            raise UsageError(clock)
    row = scores(episodes)
    spread = f", std {row['eval/return_std']:.2f}" if count > 1 else ""
    changes = f" ({printable(' '.join(args.words))})" if args.words else ""
    print(
        f"mean return {row['eval/return']:.2f}{spread} over {counted(count, 'episode')} of "
        f"{printable(task.id)}{changes}, with the policy of step {policy.description['step']}"
    )
    if "eval/success" in row:
        print(f"success rate {row['eval/success']:.2f}")
    if "eval/cut_episodes" in row:
        print(f"note: {evaluator.cut_note}")
    for name in _changed_code(args.path):
        print(f"note: {printable(name)} has changed since the run trained, and the changed file was played.")
    if args.video:
        print(f"video: {args.video}")
    return 0
