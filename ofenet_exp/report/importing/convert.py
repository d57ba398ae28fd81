"""From several exports to one CSV of scores, or of published means."""

import hashlib
import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.report.importing.curves import Key, Point, curve_of
from ofenet_exp.report.importing.export import RUN, Export, Row
from ofenet_exp.report.importing.fields import (
    METRIC_COLUMNS,
    Mappings,
    as_sheet,
    distinct_cells,
    lengthen,
    select,
)
from ofenet_exp.report.importing.formats import read_export
from ofenet_exp.report.inputs import references, score_files
from ofenet_exp.report.inputs.numerals import readings
from ofenet_exp.report.inputs.sheets import Sheet
from ofenet_exp.report.inputs.trials import RETURN, TRAINING_RETURN
from ofenet_exp.runs.files import write_atomically

_PARALLEL = "[0-9]*.monitor.csv"


class Imported(NamedTuple):
    summary: list[list[str]]  # a header, and a row for each method on each environment
    notes: list[str]


class _Part(NamedTuple):
    export: Export
    sheet: Sheet
    rows: list[Row]


def import_results(paths: Sequence[Path], out: Path, said: Mappings, every: int | None = None) -> Imported:
    """With `every`, each stretch of that many steps becomes its mean. Bad input writes nothing."""
    parts, notes, empty = [], [], []
    for path in {path.resolve(): path for path in paths}.values():
        export, why_empty = select(lengthen(read_export(path, said.names), said), said)
        if why_empty:
            empty.append(why_empty)
            continue
        parts.append(part := _Part(export, *as_sheet(export, said)))
        notes += export.notes
        if blank := len(export.rows) - len(part.rows):
            notes.append(f"{path}: left out {counted(blank, 'row')} with no return.")
    if not any(part.rows for part in parts):
        raise UsageError(*empty, *notes, "There is nothing to import.")
    _refuse_several_metrics(parts, said)
    if len({part.export.counts_evaluations for part in parts}) > 1:
        raise UsageError("--every means another thing for a .npy file. Import those by themselves.")
    if said.first_step and not parts[0].export.counts_evaluations:
        raise UsageError("--first-step is for a .npy file without steps. Leave it out.")
    if unknown := [name for name in said.over if not any(name in part.export.names for part in parts)]:
        raise UsageError(
            f"--over {unknown[0]}: no file has it. Give one of {', '.join(parts[0].export.titles)}."
        )
    published = [part for part in parts if "mean" in part.sheet.columns]
    if 0 < len(published) < len(parts):
        raise UsageError(
            f"{published[0].export.path} has published means, and other files have seeds. Import each kind "
            "to a file of its own, and give the report both."
        )
    text, summary = _references(parts) if published else _scores(parts, said, every, notes)
    _write(out, text, paths)
    return Imported(summary, list(dict.fromkeys([*empty, *notes])))


def _refuse_several_metrics(parts: Sequence[_Part], said: Mappings) -> None:
    rows, mapped = [row for part in parts for row in part.rows], {c.lower() for c in said.columns.values()}
    for name in (name for name in METRIC_COLUMNS if name not in mapped):
        if len(metrics := distinct_cells(rows, name)) > 1:
            raise UsageError(
                f"The rows are of several metrics: {', '.join(metrics[:30])}. "
                f"Keep one, as with --where '{name}={metrics[0]}'."
            )


def _references(parts: Sequence[_Part]) -> tuple[str, list[list[str]]]:
    found = references.distinct(each for part in parts for each in references.references_in(part.sheet))
    if not found:
        raise UsageError("No row has a mean, so there is nothing to import. Check --columns.")
    last = {(each.method, each.env): each for each in sorted(found, key=lambda each: each.step)}
    summary = [[each.method, each.env, f"{each.step:,}", f"{each.mean:,.6g}"] for each in last.values()]
    return references.write_references(found), [["method", "env", "last step", "published mean"], *summary]


def _scores(
    parts: Sequence[_Part], said: Mappings, every: int | None, notes: list[str]
) -> tuple[str, list[list[str]]]:
    by_file: dict[Key, dict[Path, list[Point]]] = defaultdict(lambda: defaultdict(list))
    states: dict[Key, str] = {}
    for export, sheet, rows in parts:
        labels = sheet.labels("method"), sheet.labels("env"), score_files.seeds_of(sheet)
        keys = list(zip(*labels, score_files.metrics_of(sheet), strict=True))
        states |= score_files.states_of(sheet, keys)
        steps = sheet.counts("step")
        if export.counts_evaluations:
            steps = _steps_of_evaluations(export, steps, said.first_step, every, notes)
        for key, step, value, row in zip(keys, steps, sheet.numbers("return"), rows, strict=True):
            by_file[key][export.path].append(Point(step, value, export, row))
    curves, given = {}, {part.export.path.resolve() for part in parts}
    free = {*said.over, *(column for part in parts for column in part.export.columns.values())}
    stretch = None if any(part.export.counts_evaluations for part in parts) else every
    for key, files in by_file.items():
        monitors = [points for points in files.values() if points[0].export.started is not None]
        others = [point for points in files.values() if points[0].export.started is None for point in points]
        notes += _joined(key, others)
        curves[key] = curve_of(
            key, [*others, *_episodes(monitors, given, notes)], stretch or (1 if said.over else None), free
        )
    if any(key[3] == TRAINING_RETURN for key in curves):
        advice = "" if every else " Each is of the episodes at that step; --every 10k averages more of them."
        notes.append(f"These are training returns, and no evaluations. A report marks them so.{advice}")
    rows_out = (
        [*key[:3], step, value, states.get(key, "finished"), key[3]]
        for key, curve in curves.items()
        for step, value in curve.items()
    )
    return score_files.write_scores(rows_out), _summary(curves)


def _steps_of_evaluations(
    export: Export, numbers: list[int], first: int, every: int | None, notes: list[str]
) -> list[int]:
    if not every:
        raise UsageError(
            f"{export.path} holds no steps. Give the steps between its evaluations, as with --every 5k, and "
            "that of the first with --first-step if it is not 0."
        )
    notes += ["An array's first evaluation is taken to be at step 0. --first-step gives another."] * (
        not first
    )
    return [first + every * number for number in numbers]


def _episodes(files: list[list[Point]], given: set[Path], notes: list[str]) -> list[Point]:
    """A run has a monitor file for each of its environments, and its steps are those of them all."""
    if len(files) > 1:
        folders = {points[0].export.path.resolve().parent for points in files}
        if len(folders) > 1:
            raise UsageError(
                f"{files[0][0].export.path} and monitor files of other folders would be one run. Give each "
                "folder its own seed, as with --from-path '{seed}/*monitor.csv'."
            )
        notes.append(
            f"The monitor files in {folders.pop()} are read as the parallel environments of one run."
        )
    for path in (points[0].export.path for points in files[:1]):
        if path.match(_PARALLEL) and {each.resolve() for each in path.parent.glob(_PARALLEL)} - given:
            raise UsageError(
                f"{path.parent} has more monitor files, as a run has for its parallel environments. Give "
                "them all, or the steps would be too few."
            )

    def ended(point: Point) -> float:
        return (point.export.started or 0.0) + min(readings(point.row.cells["t"]).values(), default=math.inf)

    episodes = list(heapq.merge(*files, key=ended))
    steps = itertools.accumulate(episode.step for episode in episodes)
    return [episode._replace(step=step) for episode, step in zip(episodes, steps, strict=True)]


def _joined(key: Key, points: Sequence[Point]) -> list[str]:
    """Two runs on unlike grids never clash, and would pass for one. A resumed run's parts do not overlap."""
    sources: dict[str, set[int]] = defaultdict(set)
    for point in points:
        sources[f"{point.row.cells.get(RUN, '')} in {point.export.path}".removeprefix(" in ")].add(point.step)
    ordered = sorted(sources.items(), key=lambda source: min(source[1]))
    for (first, early), (second, late) in itertools.pairwise(ordered):
        if any(step < max(early) for step in late - early):
            raise UsageError(
                f"{first} and {second} would both be seed {key[2]} of {key[0]} on {key[1]}, over the same "
                "steps. Give each its own seed, with --columns, --wide or --from-path."
            )
    names = " and ".join(name for name, _ in ordered)
    return [f"{names} are joined as seed {key[2]} of {key[0]} on {key[1]}."] * (len(ordered) > 1)


def _summary(curves: dict[Key, dict[int, float | None]]) -> list[list[str]]:
    cells: dict[tuple[str, str, str], dict[str, int]] = defaultdict(dict)
    for (method, env, seed, metric), curve in curves.items():
        cells[method, env, metric][seed] = max(curve)
    rows = [["method", "env", "seeds", "last step", "of"]]
    for (method, env, metric), ends in cells.items():
        steps = " to ".join(f"{step:,}" for step in sorted({min(ends.values()), max(ends.values())}))
        what = {RETURN: "evaluation return", TRAINING_RETURN: "training return"}.get(metric, metric)
        rows.append([method, env, ", ".join(ends), steps, what])
    return rows


def _write(out: Path, text: str, inputs: Sequence[Path]) -> None:
    if out.suffix.lower() == ".gz" or any(folder.is_file() for folder in out.parents):
        raise UsageError(
            f"{out} cannot be written as a CSV. Give --out a name such as scores.csv, in a folder."
        )
    if out.is_dir():
        raise UsageError(f"{out} is a folder. Give --out the name of a file, such as {out / 'scores.csv'}.")
    if out.exists() and any(out.samefile(path) for path in inputs):
        raise UsageError(f"The import would overwrite its own input, {out}. Give --out another file.")
    content, receipt = text.encode(), out.with_name(f".{out.name}.imported")
    if out.exists():
        present = out.read_bytes() if out.is_file() else None
        is_ours = present is not None and receipt.is_file() and receipt.read_bytes() == _digest(present)
        if not is_ours and present not in (b"", content):
            raise UsageError(
                f"{out} exists, and is not an earlier import as it was written. Give --out another file."
            )
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, content, durable=False)
    write_atomically(receipt, _digest(content), durable=False)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
