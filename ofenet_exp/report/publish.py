"""Writing a report. Its files are first made in memory, so that a failure leaves the earlier one whole."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ofenet_exp.report.documents.csv_files import OPTIONAL_FILES, render_csv_files
from ofenet_exp.report.documents.latex import render_latex
from ofenet_exp.report.documents.markdown import render_markdown
from ofenet_exp.report.documents.page import render_page
from ofenet_exp.report.documents.search_tables import SEARCH_FILE, build_search_tables
from ofenet_exp.report.documents.settings import render_settings
from ofenet_exp.report.documents.tables import build_tables
from ofenet_exp.report.figures import aggregate_curves, curves, overview, search_effects
from ofenet_exp.report.figures.drawing import arm_looks, print_style
from ofenet_exp.report.findings import Findings, analyse
from ofenet_exp.report.output import PAGE, default_folder, write_files

_FIGURES = (*curves.NAMES, *aggregate_curves.NAMES, *overview.NAMES, *search_effects.NAMES)
FIGURE_FILES = [f"{name}.{suffix}" for name in _FIGURES for suffix in ("pdf", "png")]


def write_report(paths: Sequence[Path], out: Path | None = None, **options: Any) -> Path:
    """The options are those of `analyse`. Returns the path of the page; bad input raises UsageError."""
    return publish(analyse(paths, **options), out or default_folder(paths))


def publish(findings: Findings, out: Path) -> Path:
    optional = [*FIGURE_FILES, *OPTIONAL_FILES, SEARCH_FILE]
    write_files(out, render(findings), optional, findings.input_files)
    return out / PAGE


def render(findings: Findings) -> dict[str, bytes]:
    looks, tables = arm_looks(findings.comparison.methods), build_tables(findings)
    with print_style(findings.formulas):
        learning, *diagnostics = curves.draw_curves(findings.comparison, looks, findings.smooth)
        across = overview.draw_overview(findings.aggregate, findings.baseline, looks)
        pictures = [*aggregate_curves.draw_aggregate_curves(findings, looks), learning, *across, *diagnostics]
        pictures += search_effects.draw_searches(findings.searches)
    tuning = build_search_tables(findings.searches)
    texts = {
        PAGE: render_page(findings, [*tables, *tuning], pictures, looks),
        "table.md": render_markdown(findings, [*tables, *tuning]),
        "table.tex": render_latex(findings, tables),
        **render_settings(findings),
        **({SEARCH_FILE: render_latex(findings, tuning)} if tuning else {}),
        **render_csv_files(findings),
    }
    return {
        **{name: text.encode() for name, text in texts.items()},
        **{f"{picture.name}.png": picture.png for picture in pictures if picture.pdf},
        **{f"{picture.name}.pdf": picture.pdf for picture in pictures if picture.pdf},
    }
