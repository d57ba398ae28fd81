"""`ofenet eval`."""

import argparse
import contextlib
import os
import statistics
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym

from ofenet_exp.envs.build import make_env_or_explain
from ofenet_exp.envs.codec import Codec, NoImages
from ofenet_exp.errors import Diverged, UsageError
from ofenet_exp.runs.folder import Run
from ofenet_exp.text import counted, printable
from ofenet_exp.training import video
from ofenet_exp.training.evaluation import Evaluator
from ofenet_exp.training.policy_file import SavedPolicy, load_policy
from ofenet_exp.training.session import use_threads


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="RUN", help="a run's folder, or a policy.safetensors")
    add("--episodes", type=int, metavar="N", help="default: as many as the run's evaluations had")
    add("--seed", type=int, help="other episodes than those of the run's evaluations")
    add("--video", type=Path, metavar="FILE", help=f"record the first episode ({', '.join(video.SUFFIXES)})")
    trust = "trust a class (module.Class) or an environment's module that the file names; may be repeated"
    add("--allow", action="append", default=[], metavar="NAME", help=trust)


def _environment(policy: SavedPolicy, path: Path, allowed: list[str]) -> dict[str, Any]:
    """A run's config may name a module, as it did to train. A lone policy file may not, unless allowed."""
    if Run(path).exists():
        return Run(path).config()["env"]
    env = policy.description["env"]
    module = env["id"].rpartition(":")[0]
    if module and module not in allowed:
        raise UsageError(
            f"{path} was trained on {printable(env['id'])}, and playing it would import {printable(module)}. "
            f"If you trust that module, add --allow {printable(module)}"
        )
    return env


def _fits(policy: SavedPolicy, env: gym.Env) -> bool:
    try:
        codec = Codec.of(env.observation_space, env.action_space, policy.codec.frames)
    except NoImages:
        return False
    return codec.spaces == policy.codec.spaces


def run(args: argparse.Namespace) -> int:
    if args.episodes is not None and args.episodes < 1:
        raise UsageError(f"--episodes {args.episodes}: give 1 or more.")
    if args.seed is not None and args.seed < 0:
        raise UsageError(f"--seed {args.seed}: give 0 or more.")
    sys.path.append(os.getcwd())
    use_threads(1)
    policy = load_policy(args.path, args.allow)
    settings = _environment(policy, args.path, args.allow)
    seed = policy.description["seed"] if args.seed is None else args.seed
    episodes = args.episodes or policy.description["eval_episodes"]

    with contextlib.ExitStack() as cleanup:
        if args.video:
            env = video.recording_env(settings["id"], settings["kwargs"], args.video)
        else:
            env = make_env_or_explain(settings["id"], settings["kwargs"])
        cleanup.callback(env.close)
        if not _fits(policy, env):
            raise UsageError(f"{settings['id']} no longer has the spaces that this policy was trained on.")
        returns = []
        try:
            for total in Evaluator(env, policy.codec, seed, lambda: None).returns(policy.act, episodes):
                returns.append(total)
                print(f"episode {len(returns)}: return {total:.2f}", flush=True)
        except Diverged as quantity:
            print(f"error: episode {len(returns) + 1} gave a non-finite {quantity}.", file=sys.stderr)
            return 1
    spread = f", std {statistics.stdev(returns):.2f}" if episodes > 1 else ""
    print(
        f"mean return {statistics.fmean(returns):.2f}{spread} over {counted(episodes, 'episode')} of "
        f"{printable(settings['id'])}, with the policy of step {policy.description['step']}"
    )
    if args.video:
        print(f"video: {args.video}")
    return 0
