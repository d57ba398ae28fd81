"""Another tool's file as rows under named columns, with whatever its format says of them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ofenet_exp.report.inputs.numerals import readings
from ofenet_exp.report.inputs.trials import clean_label

RUN, METRIC, VALUE = "run", "metric", "value"  # the columns that a wide file's titles and cells become


class Row(NamedTuple):
    line: int
    cells: dict[str, str]  # by the column's name in lower case


@dataclass
class Export:
    path: Path
    titles: list[str]
    rows: list[Row]
    delimiter: str = ","
    columns: dict[str, str] = field(default_factory=dict)  # for each field, the column that the format gives
    values: dict[str, str] = field(default_factory=dict)  # fields that hold for the whole file
    notes: list[str] = field(default_factory=list)
    started: float | None = None  # of a monitor file, whose step column holds the lengths of episodes
    runs_are_seeds: bool = False
    groups: set[str] = field(default_factory=set)  # the runs that are means over others
    is_chart: bool = False  # of any logged metric, so that only its name tells what it holds
    counts_evaluations: bool = False  # in place of steps

    @property
    def names(self) -> list[str]:
        return [title.lower() for title in self.titles]

    @classmethod
    def of_records(
        cls, path: Path, records: Iterable[tuple[int, Mapping[str, Any]]], **facts: Any
    ) -> "Export":
        """Each record is its line, and its values by title."""
        records = list(records)
        given = list(dict.fromkeys(title for _, record in records for title in record))
        titles = dict(zip(given, numbered_titles(list(map(clean_label, given))), strict=True))
        names = {title: clean.lower() for title, clean in titles.items()}
        rows = [Row(line, {n: _cell(own.get(title)) for title, n in names.items()}) for line, own in records]
        return cls(path, list(titles.values()), rows, **facts)


def _cell(value: Any) -> str:
    """A number is in a form that no reader takes for grouped thousands."""
    text = "" if value is None else clean_label(str(value))
    return f"{text}0" if isinstance(value, float) and len(set(readings(text).values())) > 1 else text


def numbered_titles(titles: list[str]) -> list[str]:
    """A repeated title becomes `return (2)`, so that no column hides another."""
    seen: Counter[str] = Counter()
    numbered = []
    for title in titles:
        seen[title.lower()] += 1
        numbered.append(f"{title} ({seen[title.lower()]})" if title and seen[title.lower()] > 1 else title)
    return numbered
