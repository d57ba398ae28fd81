"""The IQM across environments against steps, beside the steps that each arm needs to match the baseline."""

import math
from collections.abc import Iterator, Mapping

from matplotlib.axes import Axes

from ofenet_exp.report.figures import drawing
from ofenet_exp.report.figures.drawing import GUIDE, STEPS, Look, Picture, save, wrapped
from ofenet_exp.report.findings import Findings
from ofenet_exp.report.scaling_notes import scaling_rule
from ofenet_exp.report.statistics.aggregate_curves import AggregateCurves
from ofenet_exp.report.wording import short_count, shortest_budget, smoothing

NAMES = ("aggregate_curves",)
_HEIGHT, _LABEL_INCHES = 2.4, 1.5
_BESIDE: Look = {"xytext": (4, 0), "textcoords": "offset points", "va": "center", "annotation_clip": False}


def draw_aggregate_curves(findings: Findings, looks: Mapping[str, Look]) -> Iterator[Picture]:
    if not (curves := findings.aggregate_curves):
        return
    looks = {method: looks[method] for method in curves.drawn}
    caption = (
        f"The interquartile mean (IQM) of all runs on {len(findings.aggregate.envs)} environments, and its "
        f"95% stratified bootstrap band.{smoothing(curves.windows, 'evaluations')}"
        f"{shortest_budget(findings.comparison, findings.aggregate.envs)}"
    )
    if curves.target is None or len(looks) < 2:
        figure, (left,) = drawing.panels(1, looks)
    else:
        labels = [wrapped(method, _LABEL_INCHES) for method in looks]
        height = max(_HEIGHT, 0.6 + drawing.row_height(labels) * len(labels))
        figure = drawing.with_legend(drawing.PAGE, height, looks)
        left, right = figure.subplots(1, 2, width_ratios=(3, 2))
        left.axhline(curves.target, **GUIDE)
        _draw_steps(right, curves, looks)
        drawing.name_rows(right, labels)
        right.set_xlabel(wrapped(f"Steps to the final IQM of {findings.baseline}", 2.1))
        caption = (
            f"Left: t{caption[1:]} The dashed line is the final IQM of {findings.baseline}. Right: the first "
            "evaluation at which each unsmoothed IQM reaches that line, with its 95% interval."
        )
        if any(high == math.inf and low != high for _, low, high in curves.reached.values()):
            caption += " An arrow ends an interval that goes beyond the last step."
    for place, (method, (steps, iqm, band)) in enumerate(curves.drawn.items()):
        drawing.draw_curve(left, steps, iqm, band, looks[method], place / len(looks))
    left.set(xlabel=STEPS, ylabel="IQM of normalised scores")
    drawing.count_steps(left)
    caption += f" {scaling_rule(findings.aggregate, findings.comparison.metric)}"
    yield save(figure, NAMES[0], "Aggregate curves", caption)


def _draw_steps(axes: Axes, curves: AggregateCurves, looks: Mapping[str, Look]) -> None:
    for row, (method, (value, low, high)) in enumerate(curves.reached.items()):
        colour = looks[method]["color"]
        if low is not None and high is not None and math.isfinite(low):
            axes.plot([low, min(high, curves.end)], [row, row], color=colour, **drawing.INTERVAL)
            if math.isinf(high):
                axes.plot(
                    [1.02 * curves.end], [row], color=colour, marker=9, markersize=5, alpha=0.6, clip_on=False
                )
        if math.isfinite(value):
            axes.plot([value], [row], color=colour, marker=looks[method]["marker"], ms=4.5, clip_on=False)
        label = short_count(value) if math.isfinite(value) else "not reached"
        axes.annotate(label, (1.05, row), xycoords=axes.get_yaxis_transform(), fontsize=7, **_BESIDE)
    axes.set_xlim(0, curves.end or 1)
    drawing.count_steps(axes, 4)
