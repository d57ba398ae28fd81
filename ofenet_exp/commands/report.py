"""`ofenet report`. NumPy and Matplotlib are imported late, so that help and bad input need not wait."""

import argparse
import sys
from pathlib import Path

from ofenet_exp.basics import text
from ofenet_exp.report.inputs.numerals import parse_count
from ofenet_exp.report.output import default_folder

_CAVEATS_PRINTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    inputs = "a folder of runs, or a CSV with the columns method, env, seed, step, return"
    add("paths", nargs="+", type=Path, metavar="PATH", help=inputs)
    add("--out", type=Path, metavar="DIR", help="where to write (default for one folder: PATH/report)")
    add("--baseline", metavar="METHOD", help="the arm to compare with (default: extractor=dummy, else first)")
    add(
        "--step",
        type=count_flag,
        metavar="N",
        help="compare at this step (default: a task's last common one)",
    )
    add("--normalise", "--normalize", type=Path, metavar="FILE", help="a CSV with the columns env, low, high")
    add("--arms", type=Path, metavar="FILE", help="the arms' names and order (default: PATH/arms.yaml)")
    add("--metric", default="eval/return", metavar="NAME", help="the logged metric (default: eval/return)")
    add(
        "--better", choices=["higher", "lower"], help="of that metric (default: higher, but lower for a loss)"
    )
    bold = "the best mean, those that the seeds cannot tell from it too, or nothing (default: best)"
    add("--bold", choices=["best", "tied", "none"], default="best", help=bold)
    score = "a run's last evaluation, the mean of its last K, or the area under its curve (default: last)"
    add("--score", default="last", metavar="last|mean:K|auc", help=score)
    smooth = "draw curves as a mean over K evaluations (default: a twentieth of a dense curve; 1 for none)"
    add("--smooth", type=count_flag, metavar="K", help=smooth)
    exclude = (
        "leave out the runs that all these fit: an arm's or a task's name, or KEY=VALUE; may be repeated"
    )
    add("--exclude", nargs="+", action="append", default=[], metavar="WORD", help=exclude)
    rename = "give a task another name, or merge it with the task of that name"
    add("--rename-env", nargs=2, action="append", default=[], metavar=("OLD", "NEW"), help=rename)


def count_flag(typed: str) -> int:
    try:
        return parse_count(typed)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def run(args: argparse.Namespace) -> int:
    from ofenet_exp.report.documents.tables import build_tables
    from ofenet_exp.report.findings import analyse
    from ofenet_exp.report.publish import publish

    names = (
        "baseline",
        "step",
        "normalise",
        "arms",
        "metric",
        "better",
        "bold",
        "score",
        "smooth",
        "exclude",
    )
    options = {name: getattr(args, name) for name in names}
    findings = analyse(args.paths, **options, rename_env=dict(args.rename_env))
    page = publish(findings, args.out or default_folder(args.paths))
    returns = build_tables(findings)[0]
    notes = findings.caveats[:_CAVEATS_PRINTED]
    if len(findings.caveats) > len(notes):
        notes.append(f"The page has {len(findings.caveats) - len(notes):,} more.")
    lines = [text.table(returns.header, returns.rows), returns.summary, "", *findings.verdict.sentences, ""]
    lines += [f"note: {note}" for note in (*notes, *findings.choices)]
    lines.append(f"Report: {text.printable(str(page))}")
    print_lines(lines)
    return 0


def print_lines(lines: list[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):  # as in the batch shells of some clusters
        lines = [line.replace("±", "+/-").replace("−", "-").replace("–", "-") for line in lines]
    print("\n".join(lines).encode(encoding, "replace").decode(encoding))
