"""`ofenet import`."""

import argparse
import re
from pathlib import Path

from ofenet_exp.basics import text
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.commands.report import count_flag, print_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A score has a method, an env, a seed, a step and a return. A published result has a mean and its "
        "std, sem or ci95, in place of the seed and the return. Flags say whatever the file does not."
    )
    add = parser.add_argument
    files = "CSV, JSON or JSON Lines, also gzipped; a TensorBoard event file; an evaluations.npz; a .npy"
    add("paths", nargs="+", type=Path, metavar="FILE", help=files)
    add(
        "--out", type=Path, required=True, metavar="SCORES.csv", help="the file to write, for `ofenet report`"
    )
    for flag, form, summary in (
        ("--columns", "FIELD=COLUMN", "where the fields are, as in step=env_step,return=value"),
        ("--where", "COLUMN=VALUE", "the rows to keep, as in metric=avg_return; * stands for anything"),
        ("--set", "FIELD=VALUE", "what holds for every row, as in method=SAC,seed=0"),
    ):
        add(flag, action="append", default=[], metavar=f"{form},...", help=summary)
    add("--wide", metavar="PATTERN", help="the titles of the columns of returns, as in '{method}_s{seed}'")
    add("--from-path", metavar="PATTERN", help="what the paths end in, as in '{method}/{env}.csv'")
    every = "average each N steps, as for training episodes; for a .npy, the steps between its evaluations"
    add("--every", type=count_flag, metavar="N", help=every)
    add("--first-step", type=count_flag, default=0, metavar="N", help="that of a .npy's first evaluation")
    add("--over", default="", metavar="COLUMN,...", help="average the rows that differ in these columns")


def _pairs(flag: str, words: list[str]) -> list[tuple[str, str]]:
    """A comma starts a new pair only before a name and its =, so a value may hold one."""
    name = r"[^,=]+" if flag == "--where" else r"\s*\w+\s*"
    pairs = []
    for piece in (piece for word in words for piece in re.split(rf",(?={name}=)", word)):
        key, _, value = map(str.strip, piece.partition("="))
        if not (key and value):
            raise UsageError(f"{flag} {piece}: write NAME=VALUE, with commas between several.")
        pairs.append((key.lower(), value))
    return pairs


def _once_each(flag: str, words: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in _pairs(flag, words):
        if found.setdefault(key, value) != value:
            raise UsageError(f"{flag} gives the {key} twice, as {found[key]} and as {value}. Keep one.")
    return found


def run(args: argparse.Namespace) -> int:
    from ofenet_exp.report.importing.convert import import_results
    from ofenet_exp.report.importing.fields import Mappings

    where: dict[str, list[str]] = {}
    for column, value in _pairs("--where", args.where):
        where.setdefault(column, []).append(value)
    columns, values = _once_each("--columns", args.columns), _once_each("--set", args.set)
    over = [name.strip().lower() for name in args.over.split(",") if name.strip()]
    said = Mappings(columns, where, values, args.wide, args.from_path, over, args.first_step)
    (header, *rows), notes = import_results(args.paths, args.out, said, args.every)
    notes = [f"note: {text.printable(note)}" for note in notes]
    print_lines([text.table(header, rows), *notes, f"Wrote {text.printable(str(args.out))}"])
    return 0
