"""CSV files as spreadsheets save them, and as spreadsheets can safely open them."""

import csv
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bs4 import UnicodeDammit

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted, size
from ofenet_exp.report.inputs.numerals import evident_marks, readings
from ofenet_exp.report.inputs.trials import clean_label

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # rows
_MOST_UNPACKED = 500_000_000  # bytes
_NO_VALUE = frozenset({"", "-", "nan", "na", "n/a", "#n/a", "null", "none"})
# What a spreadsheet shows for a formula that failed, or for a number too wide for its column.
_FAILED_CELL = re.compile(r"#[A-Z/0_]+[!?]|#N/A|#{3,}")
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
            is_usual = all(usual in cell for cell in self._ambiguous(column))
            marks = {usual} if is_usual and not self._looks_grouped(column, usual) else set()
        return self._parse(column, marks)

    def _looks_grouped(self, column: str, mark: str) -> bool:
        """As 3,500 does beside 950 or ± 200. A spreadsheet would also save that decimal as 3,5."""
        if column not in ("return", "mean") or (mark, column) == (".", "return"):
            return False
        cells = (
            cell for name in self.numeric if name not in ("step", "seeds") for cell in self._readings[name]
        )
        hundreds = any(re.fullmatch(r"-?\d{3}", cell) for cell in cells)
        padded = any(cell.endswith("0") for cell in self._ambiguous(column))
        return hundreds and padded if mark == "." else hundreds or padded or column == "mean"

    def counts(self, column: str) -> list[int]:
        marks = evident_marks(self._readings[column].values())
        if not marks:
            # In a count, 50,000 is grouped, unless the file's other numbers may use that mark for decimals.
            used = self._doubtful_marks(column)
            others = (self._doubtful_marks(name) for name in self.numeric if name != column)
            marks = set() if used & (self._file_marks or set().union(*others)) else {".", ","} - used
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

    def _doubtful_marks(self, column: str) -> set[str]:
        return {mark for cell in self._ambiguous(column) for mark in ".," if mark in cell}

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
                    f"the {column} {cell!r} is ambiguous: it could mean {min(distinct):g} or "
                    f"{max(distinct):g}. Save the file with commas between columns, decimal points and no "
                    "thousands separators.",
                )
            elif cell.lower() in _NO_VALUE:
                values[cell] = None
            else:
                raise self.error(
                    cells.index(cell),
                    f"the {column} {cell!r} is not a finite number. Mend or delete the row.",
                )
        return [values[cell] for cell in cells]


def read_bytes(path: Path) -> bytes:
    """Unpacked, if its name ends in .gz."""
    try:
        if path.suffix.lower() != ".gz":
            return path.read_bytes()
        with gzip.open(path) as file:
            content = file.read(_MOST_UNPACKED + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"{path} is cut short, or is not gzip: {error}. Copy it again.") from error
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(content) > _MOST_UNPACKED:
        raise UsageError(f"{path} unpacks to over {size(_MOST_UNPACKED)}. Split it, or keep fewer rows.")
    return content


def read_text(path: Path) -> str:
    text = UnicodeDammit(read_bytes(path) or b"\n", user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise UsageError(f"{path} is not a text file. Save it as UTF-8 text; from a spreadsheet, as CSV.")
    return text


Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Grid:
    """A CSV file whose header has been found."""

    path: Path
    text: str
    delimiter: str
    line: int  # the header's
    titles: list[str]

    @property
    def names(self) -> list[str]:
        return _header_names(self.titles)

    def rows(self, is_no_comment: Callable[[list[str]], bool] = lambda cells: False) -> Rows:
        """Those below the header. `is_no_comment` judges the whole rows that start with #."""
        names = self.names
        width = max(place for place, name in enumerate(names) if name) + 1
        for line, cells in _rows(self.path, self.text, self.delimiter, width):
            if line <= self.line or _header_names(cells) == names:  # joined files repeat their header
                continue
            # A short row may have lost a middle cell, which would shift an extra column into a needed one.
            whole = len(cells) >= width and not any(cells[len(names) :])
            failed = _FAILED_CELL.fullmatch(cells[0]) and any(cells[1:])
            if cells[0].startswith("#") and not (whole and (failed or is_no_comment(cells))):
                continue
            if not whole:
                raise UsageError(
                    f"{self.path}, line {line}: this row has {counted(len(cells), 'cell')}, and the header "
                    f"has {len(names)}. Mend or delete it; a cell that holds {self.delimiter!r} needs quotes."
                )
            yield line, cells

    def sheet(self, labels: Sequence[str], numeric: Sequence[str], optional: Sequence[str] = ()) -> Sheet:
        """The named columns. Those that are also `optional` may be absent."""
        # An optional column that is spelled with a space, or with a z, would otherwise go unnoticed.
        respelled = {name: re.sub("[ -]", "_", name).replace("ize", "ise") for name in self.names}
        names = [respelled[name] if respelled[name] in optional else name for name in self.names]
        wanted = [*labels, *numeric]
        required = [name for name in wanted if name not in optional]
        if missing := [name for name in required if name not in names]:
            remedy = " `ofenet import` converts other layouts." * ("step" in required)
            raise UsageError(
                f"{self.path}, line {self.line}: no column is named {' or '.join(missing)}. "
                f"The file needs a header with {', '.join(required)}.{remedy}"
            )
        if repeated := [name for name in required if names.count(name) > 1]:
            raise UsageError(
                f"{self.path}, line {self.line}: two columns are named {repeated[0]}. Rename one."
            )
        places = {name: names.index(name) for name in wanted if name in names}

        def is_no_comment(cells: list[str]) -> bool:
            """A name may start with #, so a row counts if its names are text and its numbers are numbers."""
            return names[0] in ("method", "env") and all(
                bool(readings(cells[places[name]])) == (name in numeric)
                for name in required
                if name != "seed"
            )

        rows = list(self.rows(is_no_comment))
        plain = {cells[0] for _, cells in rows if not cells[0].startswith("#")}
        rows = [row for row in rows if row[1][0] in plain or row[1][0].lstrip("# ") not in plain]
        if not rows:
            raise UsageError(f"{self.path} has a header and no rows. Add rows, or leave the file out.")
        columns = {name: [cells[place] for _, cells in rows] for name, place in places.items()}
        present = [name for name in numeric if name in places]
        return Sheet(self.path, self.delimiter, [line for line, _ in rows], columns, present)


def read_grid(path: Path, expected: Collection[str]) -> Grid:
    """The header is the first row with the most expected names, in any order and letter case."""
    text = read_text(path)
    best, most = Grid(path, text, ",", 1, []), (0, 0)
    for delimiter in _DELIMITERS:
        for line, cells in itertools.islice(_rows(path, text, delimiter), _HEADER_WITHIN):
            found = len(set(expected).intersection(_header_names(cells)))
            merit = found, sum(bool(cell) and not readings(cell) for cell in cells)
            if merit > most and (found or not cells[0].startswith("#")):
                best, most = Grid(path, text, delimiter, line, cells), merit
            if found == len(expected):
                return best
    return best


def _header_names(cells: list[str]) -> list[str]:
    return [cell.lower().lstrip("# ") for cell in cells]


def _rows(path: Path, text: str, delimiter: str, width: int | None = None) -> Rows:
    """The rows that are not blank, each with the line on which it starts."""
    lines = io.StringIO(text, newline="").readlines()
    unread, comments, line = iter(lines), 0, 1
    reader = csv.reader(unread, delimiter=delimiter, skipinitialspace=True)
    try:
        while line <= len(lines):
            if lines[line - 1].lstrip(" ").startswith("#"):  # read alone, so that a quote in it ends with it
                row, comments = next(csv.reader([next(unread)], reader.dialect)), comments + 1
            else:
                row = next(reader)
            last = reader.line_num + comments
            broken = (cell for cell in row if "\n" in cell or "\r" in cell)
            if width and last > line and any(cell.count(delimiter) >= width - 1 for cell in broken):
                raise csv.Error(f"a quote opens here, and takes in the rows up to line {last}")
            if any(cells := [clean_label(cell) for cell in row]):
                yield line, cells
            line = last + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {line}: {error}. Delete the stray quote, or close it.") from error


def write_sheet(header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> str:
    """Numbers keep every digit. Text that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    plain = csv.writer(text, lineterminator="\n")
    quoting = csv.writer(text, plain.dialect, quoting=csv.QUOTE_NONNUMERIC)
    table = [header, *rows]
    texts = {cell for cell in set(itertools.chain.from_iterable(table)) if isinstance(cell, str)}
    if not any(";" in cell or _FORMULA.match(cell) for cell in texts):
        plain.writerows(table)
        return text.getvalue()
    for row in table:
        cells = [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        # A European spreadsheet would start a new cell at a semicolon that is not quoted.
        (quoting if any(isinstance(cell, str) and ";" in cell for cell in row) else plain).writerow(cells)
    return text.getvalue()
