"""`ofenet export`."""

import argparse
import os
import sys
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.runs.folder import Run
from ofenet_exp.training.data.export import export_dataset
from ofenet_exp.training.onnx_file import write_onnx
from ofenet_exp.training.saved_policy import load_policy
from ofenet_exp.training.session import use_threads


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="RUN", help="a run's folder, or a policy.safetensors")
    add("--onnx", type=Path, metavar="FILE", help="the policy, from raw observations to the task's actions")
    add("--data", type=Path, metavar="DIR", help="a new folder for a Minari dataset of the run's buffer")
    add("--episodes", type=int, metavar="N", help="with --data: N new episodes of its policy instead")
    trust = "trust a class (module.Class) that the file names; may be repeated"
    add("--allow", action="append", default=[], metavar="NAME", help=trust)


def _export_onnx(args: argparse.Namespace) -> None:
    if args.onnx.suffix != ".onnx" or args.onnx.is_dir():  # so that a slip replaces no file of a run
        raise UsageError(f"--onnx {args.onnx}: name a file that ends in .onnx.")
    policy = load_policy(args.path, args.allow)
    ends = write_onnx(policy, args.onnx)
    print(f"{args.onnx}: the policy of step {policy.description['step']}", *ends, sep="\n  ")
    if policy.description.get("eval_actions") == "sampled":
        print("note: it draws its actions, as the run's evaluations did.")
    if policy.description["env"].get("wrappers"):
        print("note: env.wrappers are not inside it. It takes the wrapped task's observations and actions.")
    if (repeat := policy.description["env"].get("action_repeat", 1)) > 1:
        print(f"note: hold each action for {repeat} steps, as env.action_repeat did.")


def _export_data(args: argparse.Namespace) -> None:
    episodes, steps = export_dataset(Run(args.path), args.data, args.episodes, args.allow)
    print(f"{args.data}: {counted(episodes, 'episode')}, {counted(steps, 'step')}")


def run(args: argparse.Namespace) -> int:
    if not (args.onnx or args.data):
        raise UsageError("Say what to export: --onnx FILE, or --data DIR.")
    if args.episodes is not None and not args.data:
        raise UsageError("--episodes counts those of a dataset. Add --data DIR.")
    sys.path.append(os.getcwd())
    use_threads(1)
    if args.onnx:
        _export_onnx(args)
    if args.data:
        _export_data(args)
    return 0
