"""Labels stay text in every format, and the documents open in the programs that they are for."""

import html
import os
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt
from report_inputs import AWKWARD_LABELS, compiled, needs, rows_of, write_scores

from ofenet_exp.report.documents import latex
from ofenet_exp.report.publish import write_report

ENVS = ["<i>$A_1$", "[B]"]
LONG_LABEL = "agent=redq extractor=ofenet extractor.batch_norm=false agent.utd=20 optim.lr=0.0003"
LABELS = [*AWKWARD_LABELS, LONG_LABEL]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    finals = {(label, env): [place, place + 2] for place, label in enumerate(LABELS) for env in ENVS}
    finals |= {(label, "only one seed"): [1] for label in LABELS[:4]}
    return write_report([write_scores(folder / "scores.csv", finals)], folder / "out").parent


def tags(page):
    return set(re.findall(r"<(\w+)", page))


def texts(page):
    return [html.unescape(text).strip() for text in re.split(r"<[^>]*>", page)]


def test_the_page_leads_with_the_answer_and_needs_no_other_file(report):
    page = (report / "index.html").read_text(encoding="utf-8")
    assert set(LABELS + ENVS) <= set(texts(page))
    assert not tags(page) & {"script", "b", "i", "link"}
    assert next(filter(None, texts(page.partition("<body>")[2]))).startswith("Across 2 environments")
    assert re.findall(r'(?:src|href)="([^,]*)', page) == ["data:image/png;base64"] * 5


def test_markdown_renders_labels_as_text(report):
    page = MarkdownIt("commonmark").enable("table").render((report / "table.md").read_text(encoding="utf-8"))
    assert set(LABELS + ENVS) <= set(texts(page))
    assert tags(page) == {"h1", "h2", "p", "ul", "li", "table", "thead", "tbody", "tr", "th", "td", "strong"}
    assert all(
        f"{label} on only one seed: missing, with no runs at all." in texts(page) for label in LABELS[-4:-1]
    )


def test_no_csv_cell_is_a_formula(report):
    for path in report.glob("*.csv"):
        cells = [cell for row in rows_of(path.read_text(encoding="utf-8")) for cell in row.values()]
        assert "'=SUM(A1)" in cells
        assert not [cell for cell in cells if re.match(r"[=+@]|-\D", cell)]


def test_latex_escapes(report):
    assert latex.escape("<b>&_%#") == r"\textless{}b\textgreater{}\&\_\%\#"
    assert latex.escape("[α--é]漢") == r"{[}$\alpha$-{}-\'{e}{]}(U+6F22)"
    assert (report / "table.tex").read_bytes().isascii()


@pytest.mark.slow
@needs("pdflatex", "pdftotext")
def test_the_latex_compiles_within_the_margins(report, tmp_path):
    shutil.copy(report / "table.tex", tmp_path)
    text = compiled(tmp_path, r"\usepackage{booktabs}", "table")
    assert all(label in text for label in ("=SUM(A1)", "<script>alert(1)</script>", r"\input{a}"))


@pytest.mark.slow
@needs("pdftotext")
@pytest.mark.parametrize("name", ["curves", "aggregate_curves", "profiles", "aggregate"])
def test_figures_hold_labels_as_text(report, name):
    text = subprocess.check_output(["pdftotext", report / f"{name}.pdf", "-"], text=True, errors="replace")
    assert all(label in text for label in AWKWARD_LABELS[:3])


@pytest.mark.slow
@needs("chromium")
def test_a_browser_shows_every_picture_and_label(report, tmp_path):
    probe = """<script>onload = () => document.title = JSON.stringify([
        [...document.images].filter(image => image.naturalWidth > 600).length,
        document.documentElement.scrollWidth <= innerWidth, document.scripts.length])</script>"""
    (tmp_path / "alone.html").write_bytes((report / "index.html").read_bytes() + probe.encode())
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --window-size=500,800 --dump-dom"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path}/profile",
        (tmp_path / "alone.html").as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    assert "<title>[5,true,1]</title>" in page
    assert set(LABELS) <= set(texts(page))
