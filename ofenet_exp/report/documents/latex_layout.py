"""How a table is made to fit the text's width: turned, with cells of several lines, or in blocks."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from ofenet_exp.report.inputs.formulas import Formulas


class Bold(str):
    """A cell that is set in bold."""


Grid = list[list[str]]  # a newline breaks a cell

_LINE_WIDTH = 88  # digits of \footnotesize in a text block of 5.5 in
_GUTTER = 1.9
_NAME_WIDTH, _LEAST_NAME_WIDTH = 32, 12  # longer names wrap
_LEAST_TITLE_WIDTH = 11
_UNSEEN = str.maketrans("", "", "{}^_ ")  # in a formula
_WIDTHS = dict.fromkeys(" .,[]()-ijlftrI", 0.65) | dict.fromkeys("±−+=mwMW%", 1.6)
_MARGIN = re.compile(r"(?<=[\d\]]) (?=[±\[(])")
_SEAM = re.compile(r"(?<= )|(?<=[/_-])(?=[A-Za-z])(?!v\d)")


class Block(NamedTuple):
    grid: Grid
    name_share: float | None  # of the line, where the first column wraps


def lay_out(grid: Grid, corner: str, formulas: Formulas) -> list[Block]:
    """The first layout that fits. `corner` heads the first column of the table when it is turned."""
    turned = [list(column) for column in zip(*grid, strict=True)]
    turned[0][0] = corner
    (plain, headed, stacked), (turned, turned_headed, turned_stacked) = (
        _forms(grid, formulas),
        _forms(turned, formulas),
    )
    attempts = [(form, False) for form in (plain, headed, turned, stacked)]
    attempts += [(form, True) for form in (headed, stacked, turned_headed, turned_stacked)]
    for form, wraps in attempts:
        if block := _fitted(form, formulas, wraps):
            return [block]
    return min((_in_blocks(form, formulas) for form in (headed, turned_headed)), key=len)


def _forms(grid: Grid, formulas: Formulas) -> Iterator[Grid]:
    """As it is; with headers wrapped to their columns; and with intervals and remarks under values too."""
    yield grid
    (corner, *titles), *rows = grid
    stacked = [[name, *(type(cell)(_MARGIN.sub("\n", cell)) for cell in cells)] for name, *cells in rows]
    for body in (rows, stacked):
        rooms = (max(width, _LEAST_TITLE_WIDTH) for width in _widths(body, formulas)[1:])
        yield [[corner, *(_wrapped(*each, formulas) for each in zip(titles, rooms, strict=True))], *body]


def _wrapped(title: str, room: float, formulas: Formulas) -> str:
    first, *pieces = [title] if formulas.are_in(title) else _SEAM.split(title)
    lines = [first]
    for piece in pieces:
        if _width((lines[-1] + piece).strip(), formulas) <= room:
            lines[-1] += piece
        else:
            lines.append(piece)
    return "\n".join(map(str.strip, lines))


def _width(cell: str, formulas: Formulas) -> float:
    """In widths of a digit."""
    seen = formulas.render(
        cell, str, lambda tex: re.sub(r"\\[a-zA-Z]+|[=+<>-]", "xx", tex).translate(_UNSEEN)
    )
    lines = (sum(_WIDTHS.get(c, 1.45 if c.isupper() else 1) for c in line) for line in seen.split("\n"))
    return max(lines) * (1.15 if isinstance(cell, Bold) else 1)


def _widths(grid: Grid, formulas: Formulas) -> list[float]:
    return [max(_width(cell, formulas) for cell in column) for column in zip(*grid, strict=True)]


def _fitted(grid: Grid, formulas: Formulas, wraps: bool) -> Block | None:
    first, *widths = _widths(grid, formulas)
    room = min(_LINE_WIDTH - sum(widths) - _GUTTER * len(widths), _NAME_WIDTH)
    if first <= room:
        return Block(grid, None)
    words = (_width(word, formulas) for row in grid for word in row[0].split(" "))
    least = min(max(_LEAST_NAME_WIDTH, *words), _NAME_WIDTH)
    return Block(grid, room / _LINE_WIDTH) if wraps and room >= least else None


def _in_blocks(grid: Grid, formulas: Formulas) -> list[Block]:
    """As few as fit, with about as many columns in each."""
    columns = len(grid[0]) - 1
    for count in range(1, columns + 1):
        edges = [1 + math.ceil(columns * place / count) for place in range(count + 1)]
        parts = [[[row[0], *row[start:end]] for row in grid] for start, end in itertools.pairwise(edges)]
        if all(blocks := [_fitted(part, formulas, wraps=True) for part in parts]):
            return [block for block in blocks if block]
    return [Block(part, _LEAST_NAME_WIDTH / _LINE_WIDTH) for part in parts]
