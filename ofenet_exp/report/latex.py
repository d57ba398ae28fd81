"""table.tex: floats that need only booktabs, in ASCII, so that any engine and font encoding takes them."""

import re
import unicodedata
from collections.abc import Sequence

from ofenet_exp.report.findings import Findings
from ofenet_exp.report.tables import Table

_LINE_WIDTH = 84  # characters of \footnotesize in a text block of 5.5 in
_NAME_WIDTH = 32  # longer names wrap
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho "
    "varsigma sigma tau upsilon phi chi psi omega"
)
_SYMBOLS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after \\ or a rule, these would be read as its options
    **{chr(ord("α") + place): f"$\\{name}$" for place, name in enumerate(_GREEK.split()) if name != "-"},
    **{"Γ": r"$\Gamma$", "Δ": r"$\Delta$", "Λ": r"$\Lambda$", "Σ": r"$\Sigma$", "Ω": r"$\Omega$"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"},
    **{"±": r"$\pm$", "−": "$-$", "×": r"$\times$", "≤": r"$\leq$", "≥": r"$\geq$", "→": r"$\rightarrow$"},
    **{"–": "--", "—": "---", "‘": "`", "’": "'", "“": "``", "”": "''", "²": "$^2$", "µ": r"$\mu$"},
    **{"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "Ł": r"\L{}"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def escape(text: str) -> str:
    return "".join(map(_character, re.sub("-(?=-)", "-\0", text)))


def _character(character: str) -> str:
    if character == "\0":  # between hyphens, which would join into a dash
        return "{}"
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"(U+{ord(character):04X})"


def render_latex(findings: Findings, tables: Sequence[Table]) -> str:
    lines = [r"% Needs \usepackage{booktabs}.", *(f"% {escape(note)}" for note in findings.caveats)]
    for table in tables:
        lines += ["", r"\begin{table}[tbp]", r"\centering", rf"\caption{{{escape(table.caption)}}}"]
        lines += [r"\smallskip\footnotesize\setlength{\tabcolsep}{4pt}"]
        lines += ["\n\\par\\medskip\n".join(_tabular(table, columns) for columns in _column_blocks(table))]
        lines += [r"\end{table}"]
    return "\n".join(lines) + "\n"


def _widths(table: Table) -> list[int]:
    return [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]


def _column_blocks(table: Table) -> list[list[int]]:
    """Columns that would run off the page continue in a block below."""
    first, *widths = _widths(table)
    blocks: list[list[int]] = []
    room = 0
    for column, width in enumerate(widths, start=1):
        if width > room:
            blocks.append([0])
            room = _LINE_WIDTH - min(first, _NAME_WIDTH)
        blocks[-1].append(column)
        room -= width + 1
    return blocks


def _tabular(table: Table, columns: list[int]) -> str:
    wraps = _widths(table)[0] > _NAME_WIDTH

    def line(row: list[str]) -> str:
        name, *cells = (escape(row[column]) for column in columns)
        return " & ".join([rf"\raggedright {name}" if wraps else name, *cells]) + r" \\"

    layout = ("p{16em}" if wraps else "l") + "r" * (len(columns) - 1)
    head = [rf"\begin{{tabular}}{{{layout}}}", r"\toprule", line(table.header), r"\midrule"]
    return "\n".join([*head, *map(line, table.rows), r"\bottomrule", r"\end{tabular}"])
