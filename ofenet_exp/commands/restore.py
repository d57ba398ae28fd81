"""`ofenet restore`."""

import argparse
from pathlib import Path

from ofenet_exp.basics.text import counted
from ofenet_exp.runs.removal import restore


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="FOLDER", help="the one that `ofenet remove` named")


def run(args: argparse.Namespace) -> int:
    print(f"Brought back {counted(len(restore(args.path)), 'run')}.")
    return 0
