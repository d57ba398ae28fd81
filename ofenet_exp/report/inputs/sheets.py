"""CSV files as spreadsheets save them, and as spreadsheets can safely open them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bs4 import UnicodeDammit

from ofenet_exp.errors import UsageError
from ofenet_exp.report.inputs.numerals import evident_marks, readings
from ofenet_exp.report.inputs.trials import clean_label
from ofenet_exp.text import counted

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # rows
_NO_VALUE = frozenset({"", "-", "nan", "na", "n/a", "#n/a", "null", "none"})
# Apostrophes before the sign are guarded too, so that guarding can always be undone.
_FORMULA = re.compile(r"'*[=+\-@]")


@dataclass(frozen=True)
class Sheet:
    path: Path
    delimiter: str
    lines: list[int]  # each row's line in the file
    columns: dict[str, list[str]]
    numeric: Sequence[str]

    def error(self, row: int, problem: str) -> UsageError:
        return UsageError(f"{self.path}, line {self.lines[row]}: {problem}")

    def labels(self, column: str) -> list[str]:
        cells = self.columns[column]
        if "" in cells:
            raise self.error(cells.index(""), f"the {column} is empty. Fill it in, or delete the row.")
        return [cell[1:] if cell[0] == "'" and _FORMULA.match(cell) else cell for cell in cells]

    def numbers(self, column: str) -> list[float | None]:
        """None stands for an empty cell, or one such as NaN."""
        marks = evident_marks(self._readings[column].values()) or self._file_marks
        if not marks:
            # With no other clue, a point is decimal except beside semicolons, where a comma is.
            usual = "," if self.delimiter == ";" else "."
            marks = {usual} if all(usual in cell for cell in self._ambiguous(column)) else set()
        return self._parse(column, marks)

    def counts(self, column: str) -> list[int]:
        marks = evident_marks(self._readings[column].values())
        if not marks:
            # In a count, 50,000 is grouped, unless the file's other numbers use that mark for decimals.
            used = {mark for cell in self._ambiguous(column) for mark in ".," if mark in cell}
            marks = {".", ","} - used - ({".", ","} if used & self._file_marks else set())
        counts = []
        for row, value in enumerate(self._parse(column, marks)):
            if value is None or value < 0 or not value.is_integer():
                cell = self.columns[column][row]
                raise self.error(row, f"the {column} is {cell!r}. Write a whole number, 0 or more.")
            counts.append(int(value))
        return counts

    @cached_property
    def _readings(self) -> dict[str, dict[str, dict[str, float]]]:
        return {
            name: {cell: readings(cell) for cell in dict.fromkeys(self.columns[name])}
            for name in self.numeric
        }

    @cached_property
    def _file_marks(self) -> set[str]:
        return evident_marks(cell for column in self._readings.values() for cell in column.values())

    def _ambiguous(self, column: str) -> list[str]:
        return [cell for cell, options in self._readings[column].items() if len(set(options.values())) > 1]

    def _parse(self, column: str, marks: set[str]) -> list[float | None]:
        cells = self.columns[column]
        values: dict[str, float | None] = {}
        for cell, options in self._readings[column].items():
            distinct = set(options.values())
            if len(distinct) == 1:
                values[cell] = distinct.pop()
            elif distinct and len(marks) == 1:
                values[cell] = options[min(marks)]
            elif distinct:
                raise self.error(
                    cells.index(cell),
                    f"the {column} {cell!r} could mean {min(distinct):g} or {max(distinct):g}. Save the "
                    "file with commas between columns, decimal points and no thousands separators.",
                )
            elif cell.lower() in _NO_VALUE:
                values[cell] = None
            else:
                raise self.error(
                    cells.index(cell),
                    f"the {column} {cell!r} is not a finite number. Mend or delete the row.",
                )
        return [values[cell] for cell in cells]


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    text = UnicodeDammit(data or b"\n", user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise UsageError(f"{path} is not a text file. Save it as UTF-8 text; from a spreadsheet, as CSV.")
    return text


def read_sheet(path: Path, text_columns: Sequence[str], numeric: Sequence[str], optional: str = "") -> Sheet:
    """The named columns, found by a header that may lie below a title, in any order and letter case."""
    required = [*text_columns, *numeric]
    delimiter, header, rows = _find_header(path, read_text(path), required)
    places = {name: header.index(name) for name in (*required, optional) if name and name in header}
    width = max(place for place, name in enumerate(header) if name) + 1
    sheet = Sheet(path, delimiter, [], {name: [] for name in places}, numeric)
    for line, cells in rows:
        is_comment = cells[0].startswith("#") and sum(map(bool, cells)) < len(required)
        if is_comment or _header_names(cells) == header:  # joined files repeat their header
            continue
        sheet.lines.append(line)
        # A short row may have lost a middle cell, which would shift an extra column into a needed one.
        if len(cells) < width or any(cells[len(header) :]):
            raise sheet.error(
                -1,
                f"this row has {counted(len(cells), 'cell')}, and the header has {len(header)}. "
                f"Mend or delete it; a cell that holds {delimiter!r} needs quotes.",
            )
        for name, place in places.items():
            sheet.columns[name].append(cells[place])
    if not sheet.lines:
        raise UsageError(f"{path} has a header and no rows. Add rows, or leave the file out.")
    return sheet


Rows = Iterator[tuple[int, list[str]]]


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, list[str], Rows]:
    nearest: tuple[int, list[str]] = (1, list(required))
    for delimiter in _DELIMITERS:
        rows = _rows(path, text, delimiter)
        for _, (line, cells) in zip(range(_HEADER_WITHIN), rows, strict=False):
            header = _header_names(cells)
            missing = [name for name in required if name not in header]
            if repeated := [name for name in required if header.count(name) > 1 and not missing]:
                raise UsageError(f"{path}, line {line}: two columns are named {repeated[0]}. Rename one.")
            if not missing:
                return delimiter, header, rows
            if len(missing) < len(nearest[1]):
                nearest = line, missing
    raise UsageError(
        f"{path}, line {nearest[0]}: no column is named {' or '.join(nearest[1])}. "
        f"The file needs a header with {', '.join(required)}."
    )


def _header_names(cells: list[str]) -> list[str]:
    return [cell.lower().lstrip("# ") for cell in cells]


def _rows(path: Path, text: str, delimiter: str) -> Rows:
    """The rows that are not blank, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [clean_label(cell) for cell in row]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {line}: {error}. Check for a quote that is never closed.") from error


def write_sheet(header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> str:
    """Numbers keep every digit. Text that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    plain = csv.writer(text, lineterminator="\n")
    quoting = csv.writer(text, plain.dialect, quoting=csv.QUOTE_NONNUMERIC)
    for row in (header, *rows):
        cells = [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        # A European spreadsheet would start a new cell at a semicolon that is not quoted.
        (quoting if any(isinstance(cell, str) and ";" in cell for cell in row) else plain).writerow(cells)
    return text.getvalue()
