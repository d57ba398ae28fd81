"""`ofenet eval`."""

import argparse
import contextlib
import os
import sys
from pathlib import Path

from ofenet_exp.envs.episodes import Stream, derive_seed
from ofenet_exp.envs.instance import Instance
from ofenet_exp.envs.isolated import instance_of
from ofenet_exp.envs.observations import NoImages
from ofenet_exp.envs.task import Task
from ofenet_exp.envs.team_codec import codec_of
from ofenet_exp.errors import Diverged, UsageError
from ofenet_exp.runs import user_modules
from ofenet_exp.runs.code_versions import Code
from ofenet_exp.runs.folder import Run
from ofenet_exp.text import counted, printable
from ofenet_exp.training import video
from ofenet_exp.training.evaluation import Evaluator, scores
from ofenet_exp.training.saved_policy import SavedPolicy, load_policy
from ofenet_exp.training.session import use_threads


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="RUN", help="a run's folder, or a policy.safetensors")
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


def _fits(policy: SavedPolicy, env: Instance) -> bool:
    facts, codec = env.facts(), policy.codec
    try:
        reading = codec.frames, codec.spaces.masked, codec.channels
        return codec_of(facts.observation_space, facts.action_space, *reading).spaces == codec.spaces
    except NoImages:
        return False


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
    task, building = (
        _task(policy, args.path, args.allow),
        derive_seed(policy.description["seed"], Stream.BUILDING),
    )
    seed = policy.description["seed"] if args.seed is None else args.seed
    count = args.episodes or policy.description["eval_episodes"]

    env = (
        video.recording_env(task, building, args.video, policy.network)
        if args.video
        else instance_of(task, building)
    )
    with contextlib.closing(env):
        if not _fits(policy, env):
            raise UsageError(f"{task.id} no longer has the spaces that this policy was trained on.")
        evaluator, episodes = Evaluator(env, policy.codec, seed, lambda: None), []
        evaluator.shares_instance = policy.description.get("shares_instance", False)
        try:
            for episode in evaluator.played(policy.act, count, policy.reset):
                episodes.append(episode)
                cut = "" if episode.over else ", cut short"
                print(f"episode {len(episodes)}: return {episode.total_reward:.2f}{cut}", flush=True)
        except Diverged as quantity:
            print(f"error: episode {len(episodes) + 1} gave a non-finite {quantity}.", file=sys.stderr)
            return 1
    row = scores(episodes)
    spread = f", std {row['eval/return_std']:.2f}" if count > 1 else ""
    print(
        f"mean return {row['eval/return']:.2f}{spread} over {counted(count, 'episode')} of "
        f"{printable(task.id)}, with the policy of step {policy.description['step']}"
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
