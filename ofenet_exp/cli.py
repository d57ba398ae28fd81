"""The `ofenet` command. A subcommand is a module of `commands`, with `add_arguments` and `run`."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from ofenet_exp.basics.errors import UsageError

# Imported only when called, so that no command waits for another's libraries.
_COMMANDS = {
    "status": "show each run's state, and the arms' results",
    "relaunch": "continue, extend or restart one arm of a sweep, from its stored settings",
    "cancel": "stop a sweep; its runs stay resumable",
    "remove": "set arms or seeds aside, where launches and reports do not look",
    "restore": "bring back what `remove` set aside",
    "prune": "free the replay buffers of finished runs",
    "sync": "send runs to wandb, and save a workspace that compares the arms",
    "report": "write tables, figures and a page from runs and score CSVs",
    "import": "convert another tool's results to a score CSV, for a report",
    "eval": "play a saved policy, also on a changed task, and record a video",
    "export": "write a run's policy as an ONNX file, or its experience as a Minari dataset",
    "reproduce": "train a run again from its folder alone, and compare the metrics",
    "doctor": "check the GPU, the C kernels, SLURM and the wandb login, and say how to mend them",
}


def dispatch(argv: list[str]) -> int:
    if argv[:1] == ["launch"]:  # Hydra's grammar, not argparse's
        from ofenet_exp.commands import launch

        return launch.run(argv[1:])
    parser = argparse.ArgumentParser(prog="ofenet", description="Run, follow and report OFENet experiments.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("launch", help="start or continue a run or a sweep")
    for name, summary in _COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:
            module = importlib.import_module(f"ofenet_exp.commands.{name}")
            module.add_arguments(subparser)
            return module.run(subparser.parse_intermixed_args(argv[1:]))  # words may follow an option
    parser.parse_args(argv)  # it shows the help, or says that the command is unknown
    return 2


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return dispatch(list(sys.argv[1:] if argv is None else argv))
    except UsageError as error:
        for problem in error.problems:
            print(f"error: {problem}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # `ofenet status | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
