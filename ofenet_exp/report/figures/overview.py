"""Figures across environments: the centres, the performance profiles and the chance of improvement."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ofenet_exp.report.figures import drawing
from ofenet_exp.report.figures.drawing import COLUMN, LINE_HEIGHT, Look, Picture, panels, save, wrapped
from ofenet_exp.report.statistics.aggregate import Aggregate
from ofenet_exp.report.statistics.estimates import Estimate, performance_profile

NAMES = ("aggregate", "profiles", "improvement")
_CENTRES = {"iqm": "IQM", "median": "Median", "mean": "Mean"}
_INTERVALS = "with 95% stratified bootstrap intervals"


def draw_overview(aggregate: Aggregate, baseline: str, looks: Mapping[str, Look]) -> Iterator[Picture]:
    if len(aggregate.envs) < 2:
        return
    looks = {method: looks[method] for method in aggregate.methods}
    yield _centres(aggregate, looks)
    yield _profiles(aggregate, looks)
    if len(aggregate.improvement) > 1:
        yield _improvement(aggregate, baseline, looks)


def _centres(aggregate: Aggregate, looks: Mapping[str, Look]) -> Picture:
    figure, grid = _rows_of_arms(list(looks), drawing.PAGE, len(_CENTRES))
    for axes, (centre, title) in zip(grid, _CENTRES.items(), strict=True):
        estimates = {method: aggregate.bootstraps[method].estimate(centre) for method in looks}
        _draw_intervals(axes, estimates, looks)
        axes.set(title=title, xlabel="Normalised score")
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    caption = f"The interquartile mean of all runs, and the median and mean of the task means, {_INTERVALS}."
    return save(figure, "aggregate", "Aggregate scores", caption)


def _profiles(aggregate: Aggregate, looks: Mapping[str, Look]) -> Picture:
    figure, (axes,) = panels(1, looks)
    scores = np.concatenate([task for tasks in aggregate.tasks.values() for task in tasks])
    margin = 0.03 * (np.ptp(scores) or 1)
    thresholds = np.linspace(scores.min() - margin, scores.max() + margin, 200)
    for place, (method, look) in enumerate(looks.items()):
        shares, band = performance_profile(aggregate.tasks[method], thresholds)
        drawing.draw_curve(axes, thresholds, shares, band, look, place / len(looks))
    axes.set(xlabel="Normalised score τ", ylabel="Share of runs above τ", ylim=(-0.03, 1.03))
    caption = f"The share of runs that score above each threshold, averaged over tasks, {_INTERVALS}."
    return save(figure, "profiles", "Performance profiles", caption)


def _improvement(aggregate: Aggregate, baseline: str, looks: Mapping[str, Look]) -> Picture:
    chances = {method: chance for method, chance in aggregate.improvement.items() if method != baseline}
    label = wrapped(f"P(beats {baseline})", COLUMN / 2)
    figure, (axes,) = _rows_of_arms(list(chances), COLUMN, 1, label.count("\n"))
    axes.axvline(0.5, **drawing.GUIDE)
    _draw_intervals(axes, chances, looks)
    axes.set(xlabel=label, xlim=(-0.04, 1.04), xticks=[0, 0.25, 0.5, 0.75, 1])
    caption = f"The chance that a run beats a run of the baseline, averaged over tasks, {_INTERVALS}."
    return save(figure, "improvement", "Probability of improvement", caption)


def _rows_of_arms(
    methods: list[str], width: float, count: int, extra_lines: int = 0
) -> tuple[Figure, list[Axes]]:
    labels = [wrapped(method, min(0.53 * width, 2.2)) for method in methods]
    height = 0.6 + drawing.row_height(labels) * len(methods) + LINE_HEIGHT * extra_lines
    figure = Figure(figsize=(width, height), dpi=drawing.DPI, layout="constrained")
    grid = [figure.add_subplot(1, count, place + 1) for place in range(count)]
    for place, axes in enumerate(grid):
        drawing.name_rows(axes, labels, shown=not place)
    return figure, grid


def _draw_intervals(axes: Axes, estimates: Mapping[str, Estimate], looks: Mapping[str, Look]) -> None:
    for row, (method, (value, low, high)) in enumerate(estimates.items()):
        colour = looks[method]["color"]
        if low is not None and high is not None:
            axes.plot([low, high], [row, row], color=colour, **drawing.INTERVAL)
        axes.plot([value], [row], color=colour, marker=looks[method]["marker"], markersize=4.5)
