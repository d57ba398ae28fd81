"""table.tex: floats that need only booktabs, in ASCII, so that any engine and font encoding takes them."""

import re
import unicodedata
from collections.abc import Sequence

from ofenet_exp.report.documents.latex_layout import Block, Bold, lay_out
from ofenet_exp.report.documents.tables import Table
from ofenet_exp.report.findings import Findings
from ofenet_exp.report.inputs.formulas import Formulas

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
    # Two hyphens would join into a dash.
    return "{}".join("".join(map(_character, piece)) for piece in re.split("(?<=-)(?=-)", text))


def _character(character: str) -> str:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"(U+{ord(character):04X})"


def typeset(text: str, formulas: Formulas) -> str:
    body = formulas.render(text, escape, lambda math: f"${math}$")
    return rf"\textbf{{\boldmath {body}}}" if isinstance(text, Bold) else body


def preamble(formulas: Formulas) -> str:
    return rf"% Needs \usepackage{{booktabs{',amsmath,amssymb' * bool(formulas.labels)}}}."


def floated(caption: str, tabulars: Sequence[str]) -> list[str]:
    lines = ["", r"\begin{table}[tbp]", r"\centering", rf"\caption{{{caption}}}"]
    lines += [r"\smallskip\footnotesize\setlength{\tabcolsep}{4pt}"]
    return [*lines, "\n\\par\\medskip\n".join(tabulars), r"\end{table}"]


def ruled(layout: str, header: str, rows: Sequence[str]) -> str:
    lines = [rf"\begin{{tabular}}{{{layout}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}"])


def render_latex(findings: Findings, tables: Sequence[Table]) -> str:
    formulas = findings.formulas
    lines = [preamble(formulas), *(f"% {escape(note)}" for note in findings.caveats)]
    for table in tables:
        rows = [[name, *(cell.replace("(n=", "(") for cell in cells)] for name, *cells in table.rows]
        rows = [
            [Bold(cell) if (row[0], at) in table.bold else cell for at, cell in enumerate(row)]
            for row in rows
        ]
        blocks = lay_out([table.header, *rows], table.corner, formulas)
        lines += floated(typeset(table.caption, formulas), [_tabular(block, formulas) for block in blocks])
    return "\n".join(lines) + "\n"


def _tabular(block: Block, formulas: Formulas) -> str:
    def row(cells: Sequence[str], anchor: str) -> str:
        texts = (_cell(cell, anchor, formulas) for cell in cells)
        return r"\raggedright " * bool(block.name_share) + " & ".join(texts) + r" \\"

    header, *rows = block.grid
    is_tall = block.name_share or any("\n" in cell for cells in rows for cell in cells)
    body = (r" \addlinespace[2pt]" * bool(is_tall) + "\n").join(row(cells, "t") for cells in rows)
    first = rf"p{{{block.name_share:.3f}\linewidth}}" if block.name_share else "l"
    return ruled(f"@{{}}{first}{'r' * (len(header) - 1)}@{{}}", row(header, "b"), [body])


def _cell(text: str, anchor: str, formulas: Formulas) -> str:
    lines = [typeset(type(text)(line), formulas) for line in text.split("\n")]
    if len(lines) == 1:
        return lines[0]
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}r@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"
