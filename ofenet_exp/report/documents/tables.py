"""The tables as plain text, which Markdown, LaTeX and the page each escape in their own way."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ofenet_exp.basics.text import counted
from ofenet_exp.report import wording
from ofenet_exp.report.caveats import seed_warnings, training_warnings
from ofenet_exp.report.findings import Findings
from ofenet_exp.report.inputs.references import SPREADS
from ofenet_exp.report.inputs.trials import RETURN
from ofenet_exp.report.scaling_notes import scaling_rule
from ofenet_exp.report.statistics.aggregate_curves import AggregateCurves
from ofenet_exp.report.statistics.comparison import Cell, Comparison
from ofenet_exp.report.statistics.estimates import Estimate
from ofenet_exp.report.wording import SCORE_DECIMALS, return_decimals, with_interval, with_margin

NOTHING = "–"
_BOLD_RULES = {
    "best": ", whether or not its lead is significant.",
    "tied": ", and any whose difference from it has no 95% interval that excludes zero.",
}


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]  # each starts with an arm's name
    corner: str  # what the other columns are, for when they become rows
    bold: frozenset[tuple[str, int]] = frozenset()  # each cell by its row's name and its column
    summary: str = ""  # as much of the caption as a terminal needs


class _SeedCounts:
    """The caption says the number of seeds that most cells have, and only the other cells say their own."""

    def __init__(self, comparison: Comparison) -> None:
        cells = comparison.cells.values()
        whole = Counter(len(cell.counted) for cell in cells if cell.counted and not cell.left_out)
        self.usual = next((seeds for seeds, uses in whole.items() if 2 * uses > len(cells)), None)
        self.all_usual = whole[self.usual or 0] == len(cells)
        self.over = f" over {counted(self.usual, 'seed')}" if self.usual else ""

    def remarks(self, *cells: Cell) -> list[str]:
        counts = [f"{len(c.counted)}/{len(c.trials)}" if c.left_out else str(len(c.counted)) for c in cells]
        return [] if set(counts) == {str(self.usual)} else [f"n={', '.join(counts)}"]


def _remarked(text: str, remarks: Sequence[str]) -> str:
    return f"{text} ({', '.join(remarks)})" if remarks else text


def build_tables(findings: Findings) -> list[Table]:
    comparison = findings.comparison
    warnings = (*seed_warnings(comparison), *training_warnings(comparison))
    doubts, seeds = "".join(f" {warning}" for warning in warnings), _SeedCounts(comparison)
    tables = [_final_scores(findings, seeds, doubts)]
    if len(comparison.methods) > 1:
        tables.append(_differences(findings, seeds, doubts))
    if len(findings.aggregate.envs) > 1:
        tables.append(_across_environments(findings, doubts))
    if (curves := findings.aggregate_curves) and len(curves.reached) > 1:
        tables.append(_steps_to_baseline(findings, curves, doubts))
    return tables


def _final_scores(findings: Findings, seeds: _SeedCounts, doubts: str) -> Table:
    comparison = findings.comparison
    envs, metric = comparison.envs, comparison.metric
    rows = [
        [method, *(_return(findings, seeds, method, env) for env in envs)] for method in comparison.methods
    ]
    when = wording.at_steps(comparison, envs)
    caption = summary = (
        f"Mean {metric.noun}{seeds.over} {when}, ± half of its 95% Student's t interval."
        f"{comparison.score.rule}"
    )
    if not seeds.all_usual:
        caption += f" {'Other seed' if seeds.usual else 'Seed'} counts are in parentheses"
        if any(cell.left_out for cell in comparison.cells.values()):
            caption += "; 2/3 means that one of three runs has no score at that step and is left out"
        caption += "."
    runs = (
        (trial, comparison.steps[trial.env]) for cell in comparison.cells.values() for trial in cell.counted
    )
    if gap := max((abs((trial.step_for(step) or 0) - (step or 0)) for trial, step in runs), default=0):
        caption += f" Some runs were evaluated up to {counted(gap, 'step')} from it."
    if bold := frozenset((m, at) for at, env in enumerate(envs, 1) for m in _best_on(findings, env)):
        caption += f" Bold: the {metric.best} mean on each environment{_BOLD_RULES[findings.bold]}"
    if labels := dict.fromkeys(label for env in envs for label in comparison.published(env)):
        rows += [[label, *(_published(comparison, label, env) for env in envs)] for label in labels]
        caption += " A published mean has its authors' spread, and enters no comparison."
    title = f"Area under the {metric.noun} curve" if comparison.score.is_area else f"Final {metric.noun}"
    return Table(title, caption + doubts, ["Method", *envs], rows, "Environment", bold, summary)


def _best(
    findings: Findings,
    scores: Mapping[str, float],
    decimals: int,
    lead: Callable[[str, str], Estimate | None],
) -> list[str]:
    """Of these arms, in which higher is better. A best among one says nothing."""
    if findings.bold == "none" or not findings.comparison.metric.better or len(scores) < 2:
        return []
    best = max(scores, key=scores.__getitem__)

    def is_tied(method: str) -> bool:
        gap = lead(best, method)
        return gap is None or gap.low is None or gap.high is None or gap.low <= 0 <= gap.high

    top = wording.number(scores[best], decimals)
    return [
        method
        for method, score in scores.items()
        if wording.number(score, decimals) == top or (findings.bold == "tied" and is_tied(method))
    ]


def _best_on(findings: Findings, env: str) -> list[str]:
    comparison = findings.comparison
    cells = comparison.column(env)
    means = {method: comparison.metric.sign * cell.mean.value for method, cell in cells.items() if cell.mean}
    return _best(findings, means, return_decimals(comparison, env), lambda a, b: cells[a].minus(cells[b]))


def _published(comparison: Comparison, label: str, env: str) -> str:
    if not (each := comparison.published(env).get(label)):
        return NOTHING
    decimals = return_decimals(comparison, env)
    text = wording.number(each.mean, decimals)
    text += "" if each.spread is None else f" ± {wording.number(each.spread, decimals)}"
    remarks = [
        each.seeds and f"n={each.seeds}",
        each.spread_kind and SPREADS[each.spread_kind],
        not comparison.is_at_step(env, each.step) and f"at {each.step:,}",
    ]
    return _remarked(text, [str(remark) for remark in remarks if remark])


def _return(findings: Findings, seeds: _SeedCounts, method: str, env: str) -> str:
    cell = findings.comparison.cells[method, env]
    text = with_margin(cell.mean, return_decimals(findings.comparison, env)) if cell.mean else NOTHING
    return _remarked(text, seeds.remarks(cell) + ["training"] * findings.comparison.is_training(method, env))


def _differences(findings: Findings, seeds: _SeedCounts, doubts: str) -> Table:
    comparison, baseline = findings.comparison, findings.baseline

    def difference(method: str, env: str) -> str:
        cell, base = comparison.cells[method, env], comparison.cells[baseline, env]
        gap = cell.minus(base)
        text = with_margin(gap, return_decimals(comparison, env), signed=True) if gap else NOTHING
        return _remarked(text, seeds.remarks(cell, base))

    envs, others = comparison.envs, (method for method in comparison.methods if method != baseline)
    rows = [[method, *(difference(method, env) for env in envs)] for method in others]
    caption = (
        f"Mean {comparison.metric.noun}{seeds.over} minus that of {baseline} "
        f"{wording.at_steps(comparison, envs)}, ± half of Welch's 95% interval.{comparison.score.rule}"
    )
    caption += " In parentheses: the method's seed count, then the baseline's." * (not seeds.all_usual)
    return Table("Difference from the baseline", caption + doubts, ["Method", *envs], rows, "Environment")


def _across_environments(findings: Findings, doubts: str) -> Table:
    across, baseline = findings.aggregate, findings.baseline
    rows = []
    for method, bootstrap in across.bootstraps.items():
        row = [method]
        row += [
            with_interval(bootstrap.estimate(centre), SCORE_DECIMALS) for centre in ("iqm", "median", "mean")
        ]
        if method != baseline and baseline in across.bootstraps:
            row.append(with_interval(bootstrap.iqm_minus(across.bootstraps[baseline]), SCORE_DECIMALS, True))
            row.append(with_interval(across.improvement[method], 2))
        else:
            row += [NOTHING, NOTHING]
        rows.append(row)
    rows += [[method, *[NOTHING] * 5] for method in findings.comparison.methods if method not in across.tasks]
    bootstraps, metric = across.bootstraps, findings.comparison.metric
    iqms = {method: bootstrap.estimate("iqm").value for method, bootstrap in bootstraps.items()}
    best = _best(findings, iqms, SCORE_DECIMALS, lambda a, b: bootstraps[a].iqm_minus(bootstraps[b]))
    rule = f" Bold: the highest IQM{_BOLD_RULES[findings.bold]}" if best else ""
    scores = "scores" if metric.name == RETURN else metric.name
    header = ["Method", "IQM", "Median", "Mean", "IQM − baseline", "P(beats baseline)"]
    sizes = {len(task) for tasks in across.tasks.values() for task in tasks}
    seeds = f"{min(sizes)} to " * (len(sizes) > 1) + counted(max(sizes), "seed")
    caption = (
        f"Normalised {scores} over {wording.listed(across.envs)} "
        f"{wording.at_steps(findings.comparison, across.envs)}, with 95% stratified bootstrap intervals."
        f"{findings.comparison.score.rule} Each method has {seeds} on each environment; the baseline is "
        f"{baseline}. {scaling_rule(across, metric)}{rule}{doubts}"
    )
    bold = frozenset((method, header.index("IQM")) for method in best)
    return Table("Across environments", caption, header, rows, "Measure", bold)


def _steps_to_baseline(findings: Findings, curves: AggregateCurves, doubts: str) -> Table:
    def steps(count: float) -> str:
        return f"{count:,.0f}" if math.isfinite(count) else f"over {curves.end:,}"

    def interval(low: float | None, high: float | None) -> str:
        if low is None or high is None:
            return NOTHING
        return f"{steps(low)} to {steps(high)}" if math.isfinite(low) else steps(low)

    rows = [
        [method, steps(value) if math.isfinite(value) else "not reached", interval(low, high)]
        for method, (value, low, high) in curves.reached.items()
    ]
    caption = (
        f"The first evaluation at which each method's unsmoothed IQM reaches the final IQM of "
        f"{findings.baseline}, {wording.number(curves.target or 0, SCORE_DECIMALS)}, with a stratified "
        "bootstrap interval. A noisy curve touches a level before it stays there, so compare with "
        "the baseline's own row."
        f"{wording.shortest_budget(findings.comparison, findings.aggregate.envs)}{doubts}"
    )
    return Table(
        "Steps to the baseline's final score", caption, ["Method", "Steps", "95% interval"], rows, "Measure"
    )
