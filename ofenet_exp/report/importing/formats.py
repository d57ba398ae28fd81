"""Telling a file's format, and reading the tables of wandb, TensorBoard and Stable-Baselines3."""

import csv
import io
import json
import re
from collections.abc import Collection
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.report.importing import logs
from ofenet_exp.report.importing.export import METRIC, RUN, VALUE, Export, Row, numbered_titles
from ofenet_exp.report.inputs.sheets import Grid, read_grid
from ofenet_exp.report.inputs.trials import TRAINING_RETURN, clean_label

_MONITOR = ["r", "l", "t"]
_TENSORBOARD_NAME = re.compile(r"run-(.*)-tag-(.*?)(?: ?\(\d+\))?")
_TENSORBOARD_POINTS = 1000


def read_export(path: Path, expected: Collection[str]) -> Export:
    """`expected` are names that its header may have."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give the files in it, as in {path}/*.csv.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if "tfevents" in path.name:
        return logs.read_events(path)
    if suffix in (".npz", ".npy"):
        return logs.read_evaluations(path) if suffix == ".npz" else logs.read_array(path)
    if suffix in (".json", ".jsonl", ".ndjson"):
        export = logs.read_json(path, expected)
        return _tensorboard(export) if export.names == logs.CHART_COLUMNS else export
    grid = read_grid(path, {*expected, *_MONITOR, *logs.CHART_COLUMNS})
    if not any(grid.names):
        raise UsageError(f"{path} has no header. Give each column a name, in its first line.")
    picked = any(" - " in name and name in expected for name in grid.names)  # one column, by its title
    if any(title.endswith("__MIN") for title in grid.titles) and not picked:
        return _wandb(grid)
    titles = numbered_titles([title.lstrip("# ") for title in grid.titles])
    names = [title.lower() for title in titles]
    rows = [Row(line, dict(zip(names, cells, strict=False))) for line, cells in grid.rows()]
    export = Export(path, [title for title in titles if title], rows, grid.delimiter)
    if export.names[:3] == _MONITOR:
        return _monitor(export, grid.text)
    return _tensorboard(export) if export.names == logs.CHART_COLUMNS else export


def _monitor(export: Export, text: str) -> Export:
    """Stable-Baselines3's `Monitor`: a comment in JSON, then each episode's return, length and time."""
    try:
        # A spreadsheet saves the comment as cells, which may have gained quotes.
        comment = text.partition("\n")[0]
        if comment.startswith('"'):
            comment = ",".join(next(csv.reader(io.StringIO(comment), delimiter=export.delimiter)))
        header = json.loads(comment[comment.index("{") : comment.rindex("}") + 1])
        export.started, env = float(header["t_start"]), header.get("env_id")
    except (ValueError, KeyError, TypeError):
        export.started, env = 0.0, None
    export.columns = {"return": "r", "step": "l"}
    export.values = {"logged_as": TRAINING_RETURN}
    if env not in (None, "None"):  # `Monitor` and `VecMonitor` write the text None for a task with no id
        export.values["env"] = clean_label(str(env))
    return export


def _tensorboard(export: Export) -> Export:
    export.columns, export.is_chart = {"return": VALUE}, True
    if named := _TENSORBOARD_NAME.fullmatch(clean_label(Path(export.path.name.removesuffix(".gz")).stem)):
        export.titles += [RUN, METRIC]
        for row in export.rows:
            row.cells.update({RUN: named[1], METRIC: named[2]})
    if len(export.rows) == _TENSORBOARD_POINTS:
        export.notes.append(
            f"{export.path} has {_TENSORBOARD_POINTS:,} points, which is all that TensorBoard keeps of a "
            "longer curve. For every point, start it with --samples_per_plugin scalars=1000000."
        )
    return export


def _wandb(grid: Grid) -> Export:
    """A chart's export: its x axis, then `RUN - METRIC` for each line, with `__MIN` and `__MAX` after it."""
    axis, titles = grid.titles[0].lower(), grid.titles
    export = Export(grid.path, [titles[0], RUN, METRIC, VALUE], [], grid.delimiter, {"return": VALUE})
    export.runs_are_seeds = export.is_chart = True
    if "step" in axis:
        export.columns["step"] = axis
    if axis in ("step", "_step"):
        export.notes.append(
            "wandb's Step counts the calls of wandb.log, unless they gave a step. Check the last step above."
        )
    table, places = list(grid.rows()), {}
    for place, title in enumerate(titles[1:], 1):
        run, _, metric = title.rpartition(" - ")
        if run and not title.endswith(("__MIN", "__MAX", " - _step")):
            places[place] = run, metric
    for metric in dict.fromkeys(metric for _, metric in places.values()):
        own = [place for place in places if places[place][1] == metric]
        for place, run in zip(own, numbered_titles([places[place][0] for place in own]), strict=True):
            export.rows += [
                Row(line, {axis: cells[0], RUN: run, METRIC: metric, VALUE: cells[place]})
                for line, cells in table
                if cells[place]
            ]
            has_range = titles[place + 1 : place + 3] == [titles[place] + end for end in ("__MIN", "__MAX")]
            if has_range and any(cells[place + 1] != cells[place + 2] for _, cells in table):
                if ": " in run:  # as in `Group: sac`
                    export.groups.add(run)
                else:
                    export.notes.append(f"Some points of {run} are wandb's means over several logged values.")
    return export
