"""A published mean and its spread. With no seeds behind it, it is shown, and enters no statistic."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.report.inputs.sheets import Grid, Sheet, write_sheet
from ofenet_exp.report.inputs.trials import RETURN, clean_label

SPREADS = {"std": "s.d.", "sem": "s.e.", "ci95": "95% CI"}  # each column, and its name in a table
COLUMNS = ("method", "env", "step", "mean")
OPTIONAL = (*SPREADS, "seeds", "logged_as")
NUMERIC = ("step", "mean", *SPREADS, "seeds")


@dataclass(frozen=True)
class Reference:
    method: str
    env: str
    step: int
    mean: float
    spread: float | None
    spread_kind: str | None
    seeds: int | None
    logged_as: str
    place: str = field(compare=False)

    @property
    def label(self) -> str:
        """Never an arm's name, though our own runs of the method may stand beside it."""
        return f"{self.method} (published)"


def references_of(grid: Grid) -> list[Reference]:
    return references_in(grid.sheet(("method", "env", "logged_as"), NUMERIC, OPTIONAL))


def references_in(sheet: Sheet) -> list[Reference]:
    numbers = {name: sheet.numbers(name) for name in NUMERIC[1:] if name in sheet.columns}
    found = []
    rows = zip(sheet.labels("method"), sheet.labels("env"), sheet.counts("step"), strict=True)
    for row, (method, env, step) in enumerate(rows):
        given = {name: value for name, column in numbers.items() if (value := column[row]) is not None}
        if "mean" not in given:  # a paper's table has dashes
            continue
        kind, seeds = next((name for name in SPREADS if name in given), None), given.get("seeds")
        if (spread := given[kind] if kind else None) is not None and spread < 0:
            raise sheet.error(row, f"the {kind} is {spread:g}. A spread cannot be negative.")
        if seeds is not None and (seeds < 1 or not seeds.is_integer()):
            raise sheet.error(row, f"seeds is {seeds:g}. Write how many the mean is over, or nothing.")
        metric = sheet.columns["logged_as"][row] if "logged_as" in sheet.columns else ""
        figures = given["mean"], spread, kind, int(seeds) if seeds else None
        place = clean_label(f"{sheet.path}, line {sheet.lines[row]}")
        found.append(Reference(method, env, step, *figures, metric or RETURN, place))
    return found


def distinct(references: Iterable[Reference]) -> list[Reference]:
    known: dict[tuple, Reference] = {}
    for each in references:
        if (first := known.setdefault((each.method, each.env, each.step, each.logged_as), each)) != each:
            raise UsageError(
                f"{each.method} on {each.env} has two published results at step {each.step:,}: in "
                f"{first.place}, and in {each.place}. Give each its own method, or only one of the two."
            )
    return list(known.values())


def write_references(references: Iterable[Reference]) -> str:
    rows = (
        [
            *(each.method, each.env, each.step, each.mean),
            *(each.spread if kind == each.spread_kind else None for kind in SPREADS),
            *(each.seeds, each.logged_as),
        ]
        for each in references
    )
    return write_sheet((*COLUMNS, *OPTIONAL), rows)
