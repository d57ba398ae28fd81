"""Figures with one panel for each environment: learning curves and diagnostics."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullFormatter

from ofenet_exp.basics.text import counted
from ofenet_exp.report.figures.drawing import (
    GUIDE,
    STEPS,
    Look,
    Picture,
    count_steps,
    draw_curve,
    panels,
    save,
    wrapped,
)
from ofenet_exp.report.inputs.run_folders import LOSS_PREFIX
from ofenet_exp.report.inputs.trials import Series, Trial, clean_label
from ofenet_exp.report.statistics.alignment import align, smoothed, window_for
from ofenet_exp.report.statistics.comparison import Comparison
from ofenet_exp.report.statistics.estimates import t_margin
from ofenet_exp.report.wording import smoothing

_LEFT_OUT_LOOK: Look = {"linestyle": ":", "linewidth": 0.8, "marker": "x", "markersize": 4}
_PUBLISHED_MARKERS = "DsoP^v"


class _Kind(NamedTuple):
    name: str  # of its files; empty for a figure that is only on the page
    series: str | None  # None is the return against steps
    title: str
    x_label: str
    y_label: str


_KINDS = (
    _Kind("curves", None, "Learning curves", STEPS, "Return"),
    _Kind("curves_time", "wall_time", "Against wall time", "Wall time", "Return"),
    _Kind("aux_loss", "aux_loss", "Auxiliary loss", STEPS, "Auxiliary loss"),
    _Kind("pretrain_loss", "pretrain_loss", "Pretraining loss", "Pretraining updates", "Auxiliary loss"),
    _Kind("q_bias", "q_bias", "Q bias", STEPS, "Mean normalised Q bias"),
    _Kind("q_bias_std", "q_bias_std", "Spread of the Q bias", STEPS, "S.d. of normalised Q bias"),
    _Kind("effective_rank", "effective_rank", "Effective rank of the features", STEPS, "Effective rank"),
    _Kind("dormant_share", "dormant_share", "Dormant features", STEPS, "Share of dormant units"),
)
_REMARKS = {
    "curves_time": " Time depends on the machine and its load.",
    "q_bias": " Above zero, the critics overestimate.",
    "effective_rank": " It cannot exceed the number of states measured, so short episodes lower it.",
}
_MIXED_MACHINES = "These runs differ in hardware or backend."
NAMES = tuple(kind.name for kind in _KINDS)


def draw_curves(
    comparison: Comparison, looks: Mapping[str, Look], smooth: int | None = None
) -> Iterator[Picture]:
    others = {name for trial in comparison.trials for name in trial.series if name.startswith(LOSS_PREFIX)}
    losses = {name: clean_label(name.removeprefix(LOSS_PREFIX)) for name in sorted(others)}
    for kind in (*_KINDS, *(_Kind("", name, loss, STEPS, loss) for name, loss in losses.items())):
        if logged := [t for t in comparison.trials if kind.series is None or kind.series in t.series]:
            yield _draw_kind(comparison, logged, kind, looks, smooth)


def _draw_kind(
    comparison: Comparison,
    logged: Sequence[Trial],
    kind: _Kind,
    looks: Mapping[str, Look],
    smooth: int | None,
) -> Picture:
    envs, methods = sorted({trial.env for trial in logged}), {trial.method for trial in logged}
    training = {method for method, env in comparison.cells if comparison.is_training(method, env)}
    legend = {
        method + " (training return)" * (method in training): look
        for method, look in looks.items()
        if method in methods
    }
    published = _published_looks(comparison) if kind.series is None else {}
    legend |= published
    if any(trial.returns and trial.step_for(comparison.steps[trial.env]) is None for trial in logged):
        legend["run left out of the mean"] = {**_LEFT_OUT_LOOK, "color": "#555555"}
    figure, grid = panels(len(envs), legend)
    windows = {trial: window_for(_points_compared(trial, comparison, kind), smooth) for trial in logged}
    series = {trial: smoothed(_series(trial, kind), windows[trial]) for trial in logged}
    marked = False
    for axes, env in zip(grid, envs, strict=True):
        axes.set_title(wrapped(env, figure.get_figwidth() / min(len(envs), 3) - 0.6))
        _draw_panel(axes, comparison, env, kind, looks, series)
        step = comparison.steps[env]
        if kind.series is None and step is not None and step < axes.dataLim.x1:
            axes.axvline(step, **GUIDE)
            marked = True
        if published:
            _draw_published(axes, comparison, env, published)
    _label_outer(grid, wrapped(comparison.metric.title if kind.y_label == "Return" else kind.y_label, 1.6))
    counts = {
        len(c.counted) for (method, env), c in comparison.cells.items() if method in methods and env in envs
    }
    seeds = counted(min(counts), "seed") if len(counts) == 1 else "seeds"
    caption = f"The mean over {seeds}" + (", and its 95% Student's t band." if max(counts) > 1 else ".")
    used = {windows[trial] for trial, run in series.items() if len(run.x)}
    caption += smoothing(used, "logged values" if "loss" in (kind.series or "") else "evaluations")
    caption += " The dashed upright line marks the compared step." * marked
    caption += (
        " A hollow mark is a published mean with its authors' spread; one of a later step stands at the "
        "edge, with that step."
    ) * bool(published)
    if kind.series == "wall_time" and len({trial.machine for trial in logged}) > 1:
        figure.suptitle(_MIXED_MACHINES, fontsize="small")  # a figure travels without its page
    return save(figure, kind.name, kind.title, caption + _REMARKS.get(kind.name, ""), bool(kind.name))


def _label_outer(grid: Sequence[Axes], y_label: str) -> None:
    """A label that every panel would repeat stands only at the left and at the bottom."""
    columns = grid[0].get_gridspec().ncols  # type: ignore[union-attr]
    for axes in grid[::columns]:
        axes.set_ylabel(y_label)
    for axes in grid[:-columns] if len({axes.get_xlabel() for axes in grid}) == 1 else ():
        axes.set_xlabel("")


def _draw_panel(
    axes: Axes,
    comparison: Comparison,
    env: str,
    kind: _Kind,
    looks: Mapping[str, Look],
    series: Mapping[Trial, Series],
) -> None:
    def runs_of(trials: Sequence[Trial]) -> list[Series]:
        return [series[trial] for trial in trials if trial in series and len(series[trial].x)]

    cells = comparison.column(env)
    kept = {method: runs_of(cell.counted) for method, cell in cells.items()}
    left_out = {method: runs_of(cell.left_out) for method, cell in cells.items()}
    drawn = [run for runs in (*kept.values(), *left_out.values()) for run in runs]
    longest = max((run.x[-1] for run in drawn), default=0)
    unit, per_unit = _time_unit(longest) if kind.series == "wall_time" else ("", 1)
    axes.set_xlabel(kind.x_label + unit)
    if not drawn:
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, "No evaluations", ha="center", transform=axes.transAxes)
        return
    for place, (method, look) in enumerate(looks.items()):
        for run in left_out[method]:
            axes.plot(run.x / per_unit, run.y, color=look["color"], markevery=[-1], **_LEFT_OUT_LOOK)
        if not kept[method]:
            continue
        grid, values = align(kept[method])
        if not len(grid):  # seeds on a fast and on a slow machine may have no time in common
            for run in kept[method]:
                axes.plot(run.x / per_unit, run.y, **{**look, "linewidth": 0.6}, markevery=[-1])
            continue
        mean = values.mean(axis=0)
        band = mean + np.outer([-1, 1], t_margin(values)) if len(values) > 1 else None
        draw_curve(axes, grid / per_unit, mean, band, look, place / len(looks))
    sound = [run for runs in kept.values() for run in runs]
    is_loss = comparison.metric.better == "lower" if kind.y_label == "Return" else "loss" in str(kind.series)
    if kind.y_label != "Return" or (is_loss and not comparison.references):
        # The loss of a run that diverged would otherwise flatten every line.
        _frame(axes, np.concatenate([run.y for run in sound or drawn]), may_be_log=is_loss)
    else:
        _crop_wide_bands(axes, np.concatenate([run.y for run in drawn]))
    if unit:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    else:
        count_steps(axes)


def _crop_wide_bands(axes: Axes, values: np.ndarray) -> None:
    """The band of two or three seeds runs off the panel, rather than flatten its lines."""
    slack, (bottom, top) = 0.1 * np.ptp(values), axes.dataLim.intervaly
    axes.dataLim.intervaly = max(bottom, values.min() - slack), min(top, values.max() + slack)


def _published_looks(comparison: Comparison) -> dict[str, Look]:
    labels = dict.fromkeys(label for env in comparison.envs for label in comparison.published(env))
    hollow = {"color": "#333333", "markerfacecolor": "white", "markersize": 4.5, "linestyle": "none"}
    return {
        label: {**hollow, "marker": mark} for label, mark in zip(labels, itertools.cycle(_PUBLISHED_MARKERS))
    }


def _draw_published(axes: Axes, comparison: Comparison, env: str, looks: Mapping[str, Look]) -> None:
    """A result of a much later step would squeeze the curves into a corner."""
    last = max((trial.last_step for trial in comparison.trials if trial.env == env), default=0)
    edge, tabled = max(last, 1), comparison.published(env)
    later = [each for each in tabled.values() if each.step > 1.1 * edge]
    for label in tabled:
        own = (each for each in comparison.references if (each.label, each.env) == (label, env))
        within = sorted((each for each in own if each.step <= 1.1 * edge), key=lambda each: each.step)
        for each in dict.fromkeys([*within[:: max(1, len(within) // 10)], tabled[label]]):
            x = edge * (1.08 + 0.07 * later.index(each)) if each in later else each.step
            axes.errorbar(x, each.mean, each.spread, elinewidth=0.7, capsize=2, zorder=4, **looks[label])
            if each in later:
                foot, step = (x, each.mean - (each.spread or 0)), f"at {EngFormatter(sep='')(each.step)}"
                place: Look = {"xytext": (0, -5), "textcoords": "offset points", "ha": "center", "va": "top"}
                axes.annotate(step, foot, fontsize=6, rotation=90, **place)


def _series(trial: Trial, kind: _Kind) -> Series:
    return trial.curve if kind.series is None else trial.series[kind.series]


def _points_compared(trial: Trial, comparison: Comparison, kind: _Kind) -> int:
    """Up to the compared step, so that a longer run is smoothed no more than the others."""
    x = trial.steps if kind.series == "wall_time" else _series(trial, kind).x
    return len(x) if kind.series == "pretrain_loss" else int((x <= (comparison.steps[trial.env] or 0)).sum())


def _time_unit(longest: float) -> tuple[str, int]:
    if longest < 180:
        return " (s)", 1
    return (" (min)", 60) if longest < 3 * 3600 else (" (h)", 3600)


def _frame(axes: Axes, values: np.ndarray, may_be_log: bool) -> None:
    low, high = values.min(), values.max()
    if may_be_log and low > 0 and high > 100 * low:
        axes.set_yscale("log")
        axes.set_ylim(low / 1.5, high * 1.5)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    elif high > low:
        axes.set_ylim(low - 0.08 * (high - low), high + 0.08 * (high - low))
