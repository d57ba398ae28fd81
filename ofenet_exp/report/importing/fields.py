"""Where each field of a score comes from: a flag, the file's path, a column or its title, or the format."""

import fnmatch
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ofenet_exp.basics.errors import UsageError, suggest
from ofenet_exp.report.importing.export import METRIC, RUN, VALUE, Export, Row
from ofenet_exp.report.importing.meanings import logged_as, names_a_phase
from ofenet_exp.report.inputs import references, score_files
from ofenet_exp.report.inputs.numerals import parse_count, readings
from ofenet_exp.report.inputs.sheets import Sheet
from ofenet_exp.report.inputs.trials import RETURN, TRAINING_RETURN, clean_label

SPREAD = "spread"  # what follows the ± in a cell
_SCORE_FIELDS = (*score_files.COLUMNS, *score_files.OPTIONAL)
_REFERENCE_FIELDS = (*references.COLUMNS, *references.OPTIONAL)
FIELDS = tuple(dict.fromkeys((*_SCORE_FIELDS, *_REFERENCE_FIELDS)))
_IN_PATTERNS = ("method", "env", "seed", "step")
_SEED_TITLE = re.compile(r"seed[ _=-]?(?P<seed>\d+)", re.IGNORECASE)
_PLUS_MINUS = re.compile(r"\s*(?:±|\+/?-|\$?\\pm\$?)\s*")
METRIC_COLUMNS = (METRIC, "tag", "key", "variable")
_PHASE_COLUMNS = ("mode", "phase", "split", "stage")


@dataclass(frozen=True)
class Mappings:
    """What the user says of the files."""

    columns: Mapping[str, str] = field(default_factory=dict)
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    values: Mapping[str, str] = field(default_factory=dict)
    wide: str | None = None
    from_path: str | None = None
    over: Sequence[str] = ()  # the columns whose rows are averaged
    first_step: int = 0  # of an array

    def __post_init__(self) -> None:
        for flag, given, known in (
            ("--columns", self.columns, FIELDS),
            ("--set", self.values, (*FIELDS, SPREAD)),
        ):
            if unknown := next((name for name in given if name not in known), None):
                raise UsageError(
                    f"{flag} {unknown}=...: there is no such field.{suggest(unknown, known)} "
                    f"The name on the left is one of {', '.join(known)}."
                )
        if self.values.get(SPREAD, "std") not in references.SPREADS:
            raise UsageError(
                f"--set {SPREAD}={self.values[SPREAD]}: give one of {', '.join(references.SPREADS)}."
            )
        patterns = (_pattern(flag, text).groupindex for flag, text in self._patterns.items() if text)
        named = [*self.columns, *self.values, *(name for names in patterns for name in names)]
        if twice := next((name for name in named if named.count(name) > 1), None):
            raise UsageError(f"Two flags give the {twice}. Leave it out of one.")

    @property
    def _patterns(self) -> dict[str, str | None]:
        return {"--wide": self.wide, "--from-path": self.from_path}

    @property
    def names(self) -> set[str]:
        """Those that a header may have."""
        return {name.lower() for name in (*FIELDS, *self.columns.values(), *self.where)}


def _pattern(flag: str, text: str) -> re.Pattern[str]:
    """`{method}_s{seed}`, where `*` stands for anything that is not needed."""
    pieces = re.split(r"\{(\w*)\}", text)
    names, anything = pieces[1::2], "[^/]" if flag == "--from-path" else "."
    if not names or len(set(names)) < len(names) or not set(names) <= set(_IN_PATTERNS):
        fields = ", ".join(f"{{{name}}}" for name in _IN_PATTERNS)
        raise UsageError(f"{flag} {text}: write a pattern with some of {fields}, each once.")
    return re.compile(
        "".join(
            f"(?P<{piece}>{anything}+)" if place % 2 else re.escape(piece).replace(r"\*", f"{anything}*")
            for place, piece in enumerate(pieces)
        )
    )


def _some(values: Sequence[str]) -> str:
    return ", ".join(values[:12]) + (f" and {len(values) - 12:,} more" if len(values) > 12 else "")


def distinct_cells(rows: Sequence[Row], name: str) -> list[str]:
    return list(dict.fromkeys(row.cells[name] for row in rows if row.cells.get(name)))


def _column(export: Export, flag: str, title: str) -> str:
    if title not in export.titles:  # two titles may differ only in their letters' case
        title = next(
            (own for own in export.titles if re.fullmatch(rf"{re.escape(title)} \(\d+\)", own)), title
        )
    if title.lower() not in export.names:
        raise UsageError(
            f"{flag}: {export.path} has no column {title}.{suggest(title, export.titles)} "
            f"It has {_some(export.titles)}."
        )
    return title.lower()


def _fits(cell: str, wanted: str) -> bool:
    cell, wanted = cell.casefold(), clean_label(wanted).casefold()
    same_number = (number := readings(wanted).get(".")) is not None and number == readings(cell).get(".")
    return cell == wanted or same_number or ("*" in wanted and fnmatch.fnmatchcase(cell, wanted))


def lengthen(export: Export, said: Mappings) -> Export:
    """One return in each row. The fields that a wide file has in its titles become columns."""
    used = {*FIELDS, *map(str.lower, (*said.columns.values(), *said.where))}
    if said.wide:
        pattern = _pattern("--wide", said.wide)
    elif not ({"return", "mean"} & {*export.names, *export.columns, *said.columns}):
        pattern = _SEED_TITLE
    else:
        return export
    titles = distinct_cells(export.rows, RUN) if export.runs_are_seeds else export.titles
    titles = [title for title in titles if export.runs_are_seeds or title.lower() not in used]
    fitting = {title: match.groupdict() for title in titles if (match := pattern.fullmatch(title))}
    if not fitting:
        if said.wide:
            raise UsageError(f"--wide {said.wide} fits no title in {export.path}. It has {_some(titles)}.")
        return export
    if export.runs_are_seeds:
        rows = [
            Row(line, cells | fitting[cells[RUN]]) for line, cells in export.rows if cells[RUN] in fitting
        ]
        kept = export.titles
    else:
        kept = [*(title for title in export.titles if title not in fitting), RUN, VALUE]
        rows = [
            Row(line, {name.lower(): cells.get(name.lower(), "") for name in kept} | parts | own)
            for title, parts in fitting.items()
            for line, cells in export.rows
            if (own := {RUN: title, VALUE: cells[title.lower()]})[VALUE]
        ]
    others = [title for title in titles if title not in fitting]
    return replace(
        export,
        titles=[*kept, *pattern.groupindex],
        rows=rows,
        columns={**export.columns, "return": VALUE, **{name: name for name in pattern.groupindex}},
        notes=export.notes + [f"{export.path}: left out {_some(others)}, for their titles."] * bool(others),
    )


def select(export: Export, said: Mappings) -> tuple[Export, str | None]:
    """The rows that `where` keeps, and why, if there are none."""
    rows = export.rows
    for title, wanted in said.where.items():
        name = _column(export, f"--where {title}={wanted[0]}", title)
        cells = distinct_cells(rows, name)
        kept = {cell for cell in cells if any(_fits(cell, each) for each in wanted)}
        if not (rows := [row for row in rows if row.cells[name] in kept]):
            why = f"{export.path} has no row with {title}={' or '.join(wanted)}.{suggest(wanted[0], cells)}"
            return replace(export, rows=[]), f"{why} It has {_some(cells) or 'no values there'}."
    return replace(export, rows=rows), None if rows else f"{export.path} has a header and no rows."


def _from_path(export: Export, text: str | None) -> dict[str, str]:
    if not text:
        return {}
    path = os.path.abspath(export.path)
    if not (match := re.search(f"(?:^|/){_pattern('--from-path', text).pattern}$", path)):
        raise UsageError(
            f"--from-path {text} does not fit the end of {path}. Change it, or leave the file out."
        )
    return {name: clean_label(value) for name, value in match.groupdict().items()}


def as_sheet(export: Export, said: Mappings) -> tuple[Sheet, list[Row]]:
    """The fields of scores or, if it has a `mean`, of references; and the rows that they came from."""
    if twins := [name for name in FIELDS if f"{name} (2)" in export.names and name not in said.columns]:
        raise UsageError(
            f"{export.path} has two columns named {twins[0]}. Choose with --columns {twins[0]}={twins[0]}, "
            f"or '{twins[0]}={twins[0]} (2)'."
        )
    typed = {name: clean_label(value) for name, value in said.values.items()} | _from_path(
        export, said.from_path
    )
    columns = {name: name for name in FIELDS if name in export.names} | export.columns
    columns |= {name: _column(export, f"--columns {name}={t}", t) for name, t in said.columns.items()}
    if export.counts_evaluations and "step" in typed:  # so they are final scores
        export.counts_evaluations = False
        columns.pop("step", None)
    published = bool({"mean", SPREAD, *references.SPREADS} & {*said.columns, *typed}) or (
        "mean" in columns and not {"seed", "return"} & {*columns, *typed}
    )
    if published and "mean" not in columns and "return" in columns:
        columns["mean"] = columns["return"]
    if export.runs_are_seeds and not published and not {"seed"} & {*columns, *typed}:
        columns["seed"] = RUN
        runs = distinct_cells(export.rows, RUN)
        if "method" not in columns and len({re.sub(r"\d+", "", run) for run in runs}) > 1:
            _doubt_one_method(export, runs)
    if export.started is not None and (said.where or "step" in typed or columns["step"] != "l"):
        raise UsageError(
            f"{export.path} is a monitor file, whose steps are the sum of all its episodes' lengths. "
            "Leave out --where, and any flag for the step."
        )
    wanted, score = (_REFERENCE_FIELDS, "mean") if published else (_SCORE_FIELDS, "return")
    rows = [row for row in export.rows if score not in columns or row.cells[columns[score]]]
    if not published:
        _refuse_means(export, rows, columns.get(score))
    for name in (name for name in typed if name in columns):
        if len(cells := distinct_cells(rows, columns.pop(name))) > 1:
            raise UsageError(
                f"{export.path} gives each row its own {name} ({_some(cells)}), so one for all would pool "
                f"them. Leave {name} out of the flags, or keep one with --where."
            )
    values = {name: value for name, value in export.values.items() if name not in columns} | typed
    _ask_for([name for name in wanted[: 4 if published else 5] if name not in columns | values], export)
    table = {name: [row.cells[columns[name]] for row in rows] for name in wanted if name in columns}
    table |= {name: [values[name]] * len(rows) for name in wanted if name in values}
    export.columns = columns
    if "logged_as" not in table:
        table["logged_as"] = _metrics_of(export, rows, columns.get(score, ""), published)
    if "step" in typed or (said.wide and "{step}" in said.wide):
        table["step"] = list(map(_as_typed, table["step"]))
    if kind := typed.get(SPREAD):
        halves = [[*_PLUS_MINUS.split(cell.strip("$ "), maxsplit=1), ""] for cell in table["mean"]]
        table["mean"], table[kind] = [half[0] for half in halves], [half[1] for half in halves]
    numeric = [name for name in (*references.NUMERIC, "return") if name in table]
    return Sheet(export.path, export.delimiter, [row.line for row in rows], table, numeric), rows


def _metrics_of(export: Export, rows: Sequence[Row], column: str, published: bool) -> list[str]:
    title = next((title for title in export.titles if title.lower() == column), column)
    unmapped = set(export.names).difference(export.columns.values())
    named_in = next((name for name in METRIC_COLUMNS if name in unmapped), None)
    phase_in = next((name for name in _PHASE_COLUMNS if name in unmapped), "")
    own = (title if names_a_phase(title) else row.cells.get(named_in or "") or title for row in rows)
    phases = (cell if names_a_phase(cell := row.cells.get(phase_in, "")) else "" for row in rows)
    names = [f"{phase} {name}".strip() for phase, name in zip(phases, own, strict=True)]
    meanings = {name: logged_as(name, published or not export.is_chart) for name in dict.fromkeys(names)}
    if len(meanings) == 1 and None in meanings.values():  # several are refused as such
        what = "its values are" if names[0] == title and export.is_chart else f"{names[0]} is"
        raise UsageError(
            f"{export.path} does not say what {what}. Add --set logged_as={RETURN} for an evaluation's "
            f"return, logged_as={TRAINING_RETURN} for that of training episodes, or another name."
        )
    return [meanings[name] or name for name in names]


def _as_typed(step: str) -> str:
    """People write 100k and 1M in a flag or a title."""
    try:
        return str(parse_count(step))
    except ValueError:
        return step


def _doubt_one_method(export: Export, runs: Sequence[str]) -> None:
    """wandb's own names each end in another number. Two that end in the same one are two methods' seeds."""
    remedy = "choose with --where 'run=NAME*', or split their names with --wide '{method}_s{seed}'."
    numbers = [match[0] for run in runs if (match := re.search(r"\d+$", run))]
    if len(set(numbers)) < len(numbers):
        raise UsageError(
            f"{export.path}: {_some(runs)} look like the seeds of several methods. If they are of one, add "
            f"--columns seed={RUN}. Otherwise {remedy}"
        )
    export.notes.append(f"{_some(runs)} are taken for seeds of one method. If they are not, {remedy}")


def _refuse_means(export: Export, rows: Sequence[Row], column: str | None) -> None:
    if groups := [run for run in distinct_cells(rows, RUN) if run in export.groups]:
        raise UsageError(
            f"{export.path}: {groups[0]} is a mean over runs, and no seed. Export the chart without "
            f"grouping, or show it as a published mean with --columns mean={VALUE}."
        )
    if row := next((row for row in rows if column and _PLUS_MINUS.search(row.cells[column])), None):
        raise UsageError(
            f"{export.path}, line {row.line}: {row.cells[column or '']!r} is a mean and a spread, and no "
            f"seed. Say what follows the ± with --set {SPREAD}=std, {SPREAD}=sem or {SPREAD}=ci95."
        )


def _ask_for(missing: list[str], export: Export) -> None:
    if not missing:
        return
    ways = {
        name: f"--columns {name}=COLUMN" + ("" if name in ("return", "mean") else f" or --set {name}=VALUE")
        for name in missing
    }
    if "return" in ways:
        ways["return"] += ", or with --wide '{seed}' if each seed has a column"
    if "seed" in ways:
        ways["seed"] += ". If its numbers are means over seeds, give --columns mean=COLUMN instead"
    raise UsageError(
        *(f"{export.path} does not say its {name}. Give it with {way}." for name, way in ways.items()),
        f"Its columns are {_some(export.titles)}.",
    )
