"""table.md: the answer, the tables and the notes."""

import html
import re
from collections.abc import Sequence

from ofenet_exp.report.documents.tables import Table
from ofenet_exp.report.findings import Findings

# An underscore inside a word starts no emphasis, and brackets make no link unless one follows.
_SPECIAL = re.compile(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])")
_BLOCK_MARKER = re.compile(r"^(\d*)([#+\-]|[.)](?= ))")


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", html.escape(text, quote=False))


def render_markdown(findings: Findings, tables: Sequence[Table]) -> str:
    blocks = ["# Results", _line(" ".join(findings.verdict.sentences))]
    for table in tables:
        blocks += [f"## {table.title}", _grid(table), _line(table.caption)]
    for title, notes in (("Read with care", findings.caveats), ("Choices made", findings.choices)):
        if notes:
            blocks += [f"## {title}", "\n".join(f"- {_line(note)}" for note in notes)]
    return "\n\n".join(blocks) + "\n"


def _line(text: str) -> str:
    """Text at the start of a line, where a label could also open a heading or a list."""
    return _BLOCK_MARKER.sub(r"\1\\\2", escape(text))


def _grid(table: Table) -> str:
    header, *rows = [[escape(cell) for cell in row] for row in (table.header, *table.rows)]
    first, *widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    lines = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in (header, rule, *rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
