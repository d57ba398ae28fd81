"""The CSV files of a report."""

import math
from collections.abc import Iterator

from ofenet_exp.report.findings import Findings
from ofenet_exp.report.inputs.benchmarks import benchmark_named
from ofenet_exp.report.inputs.references import write_references
from ofenet_exp.report.inputs.score_files import METRIC_COLUMN, NO_BENCHMARK, write_scores
from ofenet_exp.report.inputs.sheets import write_sheet
from ofenet_exp.report.inputs.trials import RETURN
from ofenet_exp.report.output import REFERENCES_FILE
from ofenet_exp.report.statistics.aggregate_curves import AggregateCurves

Rows = Iterator[list[str | float | None]]
CURVES_FILE, REACHED_FILE = OPTIONAL_FILES = "aggregate_curves.csv", "steps_to_baseline.csv"
_BLANK = (None, None, None)


def render_csv_files(findings: Findings) -> dict[str, str]:
    comparison = findings.comparison
    with_metric = any(trial.logged_as != RETURN for trial in comparison.trials)
    sheets = {
        "summary.csv": (
            f"method env step seeds mean ci_low ci_high {METRIC_COLUMN * with_metric}",
            _summary(findings, with_metric),
        ),
        "differences.csv": (
            "method baseline env step seeds baseline_seeds difference ci_low ci_high",
            _differences(findings),
        ),
        "aggregate.csv": ("method mean median iqm iqm_low iqm_high p_improve", _aggregate(findings)),
        "runs.csv": ("method env seed state last_step counted return reason commit source", _runs(findings)),
    }
    if curves := findings.aggregate_curves:
        sheets[CURVES_FILE] = ("method step iqm iqm_low iqm_high", _curves(curves))
    if curves and curves.reached:
        header = "method baseline target_iqm steps steps_low steps_high"
        sheets[REACHED_FILE] = (header, _reached(curves, findings.baseline))
    return {
        "scores.csv": write_scores(_scores(findings)),
        **{name: write_sheet(header.split(), rows) for name, (header, rows) in sheets.items()},
        **({REFERENCES_FILE: write_references(comparison.references)} if comparison.references else {}),
    }


def _scores(findings: Findings) -> Rows:
    # The states decide the common step, so without them the file would not give the same report again.
    for trial in findings.comparison.trials:
        benchmark = None  # said only where the task's name would mislead
        if trial.benchmark != benchmark_named(trial.env):
            benchmark = trial.benchmark.id if trial.benchmark else NO_BENCHMARK
        run, rest = (trial.method, trial.env, trial.seed), (trial.state, trial.logged_as, benchmark)
        for step, value in sorted(trial.returns.items()):
            yield [*run, step, float(value), *rest]


def _summary(findings: Findings, with_metric: bool) -> Rows:
    for (method, env), cell in findings.comparison.cells.items():
        if cell.trials:
            figures = findings.comparison.steps[env], len(cell.counted), *(cell.mean or _BLANK)
            yield [method, env, *figures, *[cell.trials[0].logged_as] * with_metric]


def _differences(findings: Findings) -> Rows:
    comparison, baseline = findings.comparison, findings.baseline
    for (method, env), cell in comparison.cells.items():
        if cell.trials and method != baseline:
            base = comparison.cells[baseline, env]
            seeds = len(cell.counted), len(base.counted)
            yield [method, baseline, env, comparison.steps[env], *seeds, *(cell.minus(base) or _BLANK)]


def _aggregate(findings: Findings) -> Rows:
    across = findings.aggregate
    for method in findings.comparison.methods:
        if method not in across.bootstraps:
            yield [method, *_BLANK, *_BLANK]
            continue
        mean, median, iqm = map(across.bootstraps[method].estimate, ("mean", "median", "iqm"))
        chance = across.improvement[method].value if across.improvement else None
        yield [method, mean.value, median.value, *iqm, chance]


def _curves(curves: AggregateCurves) -> Rows:
    for method, (steps, iqm, band) in curves.listed.items():
        ends = [(None, None)] * len(steps) if band is None else band.T.tolist()
        for step, value, (low, high) in zip(steps.tolist(), iqm.tolist(), ends, strict=True):
            yield [method, int(step), value, low, high]


def _reached(curves: AggregateCurves, baseline: str) -> Rows:
    for method, estimate in curves.reached.items():
        steps = (None if each is None or math.isinf(each) else int(each) for each in estimate)
        yield [method, baseline, curves.target, *steps]


def _runs(findings: Findings) -> Rows:
    for trial in findings.comparison.trials:
        score = findings.comparison.score_of(trial)
        progress = trial.state, trial.last_step if trial.returns else None, "no" if score is None else "yes"
        origin = trial.reason, trial.commit, trial.source
        yield [trial.method, trial.env, trial.seed, *progress, score, *origin]
