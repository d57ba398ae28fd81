"""What all figures share: print sizes, each arm's look, the legend and saving."""

import contextlib
import contextvars
import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter, MaxNLocator

from ofenet_exp.report.inputs.formulas import Formulas

COLUMN, PAGE = 3.3, 6.9  # inches: the widths of a two-column paper
DPI = 200
LINE_HEIGHT = 0.15  # inches, of one line of a label
_CHARACTERS_PER_INCH = 16
# Okabe and Ito's colours for colour-blind readers, without the yellow that vanishes on white.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv<>Pph*"
_DASHES = ("-", "--", "-.")
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titley": 1.0,  # placing it automatically measures every tick label again
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.2,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a label's $ is a dollar
}

_NO_FORMULAS = Formulas()
_formulas = contextvars.ContextVar("formulas", default=_NO_FORMULAS)  # part of the style

Look = dict[str, Any]

STEPS = "Environment steps"
BAND_ALPHA = 0.13
GUIDE: Look = {"color": "#555555", "linewidth": 0.7, "linestyle": "--"}
INTERVAL: Look = {"linewidth": 6, "alpha": 0.35, "solid_capstyle": "butt"}


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    png: bytes
    pdf: bytes  # empty for a picture that is only on the page
    width: float  # inches


def arm_looks(methods: Sequence[str]) -> dict[str, Look]:
    """Markers tell the arms apart in grey, and dashes once the colours run out."""
    return {
        method: {
            "color": _COLOURS[place % len(_COLOURS)],
            "marker": _MARKERS[place % len(_MARKERS)],
            "linestyle": _DASHES[place // len(_COLOURS) % len(_DASHES)],
        }
        for place, method in enumerate(methods)
    }


@contextlib.contextmanager
def print_style(formulas: Formulas = _NO_FORMULAS) -> Iterator[None]:
    """Our style alone, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # it is drawn as a box, for all to see
        token = _formulas.set(formulas)
        try:
            yield
        finally:
            _formulas.reset(token)


def wrapped(label: str, inches: float) -> str:
    width = int(inches * _CHARACTERS_PER_INCH)
    if not _formulas.get().are_in(label):
        return textwrap.fill(label, width, break_on_hyphens=False)
    joined = _formulas.get().render(label, str, lambda math: f"${math}$".replace(" ", "\0"))
    return textwrap.fill(joined, width, break_on_hyphens=False, break_long_words=False).replace("\0", " ")


def panels(count: int, legend: Mapping[str, Look]) -> tuple[Figure, list[Axes]]:
    """One panel at column width or a grid at page width. The legend takes a free place, or lies below."""
    columns = 2 if count == 4 else min(count, 3)
    rows, width = math.ceil(count / columns), COLUMN if count == 1 else PAGE
    row = 1.8 if columns == 3 else 2.2
    labels = [wrapped(label, width / columns - 0.7) for label in legend]
    lines = sum(label.count("\n") + 1 for label in labels)
    if count % columns and lines * (LINE_HEIGHT + 0.02) < row - 0.2:
        figure = Figure(figsize=(width, rows * row), dpi=DPI, layout="constrained")
        centre = (1 - 0.45 / columns, 0.53 / rows)
        _add_legend(figure, labels, legend.values(), loc="center", bbox_to_anchor=centre)
    else:
        figure = with_legend(width, rows * row, legend)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def with_legend(width: float, height: float, legend: Mapping[str, Look]) -> Figure:
    """An empty figure of this size, above a legend that takes the room it needs."""
    labels = [wrapped(label, width - 0.5) for label in legend]
    widths = [max(map(len, label.splitlines())) / _CHARACTERS_PER_INCH + 0.5 for label in labels]
    across = len(labels) if sum(widths) < width else max(1, int(width / (max(widths) + 0.05)))
    across = math.ceil(len(labels) / math.ceil(len(labels) / across))  # columns of even length
    lines = max(map(sum, np.array_split([label.count("\n") + 1 for label in labels], across)))
    height += lines * (LINE_HEIGHT + 0.01) + 0.1
    figure = Figure(figsize=(width, height), dpi=DPI, layout="constrained")
    _add_legend(figure, labels, legend.values(), loc="outside lower center", ncols=across)
    return figure


def _add_legend(figure: Figure, labels: Sequence[str], looks: Iterable[Look], **place: Any) -> None:
    # Matplotlib hides labels that start with an underscore, so they are filled in afterwards.
    box = figure.legend([Line2D([], [], **look) for look in looks], ["-"] * len(labels), **place)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(label)


def draw_curve(
    axes: Axes, x: np.ndarray, y: np.ndarray, band: np.ndarray | None, look: Look, phase: float
) -> None:
    """`phase`, from 0 to 1, shifts the markers, so that those of two arms do not meet."""
    gap = max(1, len(x) // 5)
    axes.plot(x, y, markevery=(int(phase * gap), gap), zorder=3, **look)
    if band is not None and len(x) == 1:
        axes.vlines(x, *band, color=look["color"], alpha=0.4)
    elif band is not None:
        axes.fill_between(x, *band, color=look["color"], alpha=BAND_ALPHA, linewidth=0)


def count_steps(axes: Axes, ticks: int = 5) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def row_height(labels: Sequence[str]) -> float:
    return 0.08 + 0.8 * LINE_HEIGHT * max(label.count("\n") + 1 for label in labels)


def name_rows(axes: Axes, labels: Sequence[str], shown: bool = True) -> None:
    """Makes a panel one with a row for each label, from the top."""
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_yticks(range(len(labels) * shown), labels if shown else [])
    axes.tick_params(axis="y", length=0)
    axes.yaxis.grid(False)


def save(figure: Figure, name: str, title: str, caption: str, for_print: bool = True) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    formulas = _formulas.get()
    for text in figure.findobj(Text) if formulas.labels else ():
        if formulas.are_in(words := text.get_text()):
            text.set_text(formulas.render(words, lambda plain: plain.replace("$", r"\$"), "${}$".format))
            text.set_parse_math(True)
    if engine := figure.get_layout_engine():  # lay out once, rather than in a rehearsal for each format
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(png, format="png", dpi=DPI)
    if for_print:
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})  # the same input, the same bytes
    return Picture(name, title, caption, png.getvalue(), pdf.getvalue(), figure.get_figwidth())
