"""Every file of a report, made in memory so that a failure leaves the earlier report whole."""

from ofenet_exp.report import curves, overview
from ofenet_exp.report.csv_files import render_csv_files
from ofenet_exp.report.drawing import arm_looks, print_style
from ofenet_exp.report.findings import Findings
from ofenet_exp.report.latex import render_latex
from ofenet_exp.report.markdown import render_markdown
from ofenet_exp.report.output import PAGE
from ofenet_exp.report.page import render_page
from ofenet_exp.report.tables import build_tables

FIGURE_FILES = [f"{name}.{suffix}" for name in (*curves.NAMES, *overview.NAMES) for suffix in ("pdf", "png")]


def render(findings: Findings) -> dict[str, bytes]:
    looks, tables = arm_looks(findings.comparison.methods), build_tables(findings)
    with print_style():
        learning, *diagnostics = curves.draw_curves(findings.comparison, looks)
        pictures = [
            learning,
            *overview.draw_overview(findings.aggregate, findings.baseline, looks),
            *diagnostics,
        ]
    texts = {
        PAGE: render_page(findings, tables, pictures, looks),
        "table.md": render_markdown(findings, tables),
        "table.tex": render_latex(findings, tables),
        **render_csv_files(findings),
    }
    return {
        **{name: text.encode() for name, text in texts.items()},
        **{f"{picture.name}.png": picture.png for picture in pictures},
        **{f"{picture.name}.pdf": picture.pdf for picture in pictures},
    }
