"""The CSV files of a report."""

from collections.abc import Iterator

from ofenet_exp.report.findings import Findings
from ofenet_exp.report.inputs.score_files import STATE_COLUMN
from ofenet_exp.report.inputs.sheets import write_sheet

Rows = Iterator[list[str | float | None]]
_BLANK = (None, None, None)


def render_csv_files(findings: Findings) -> dict[str, str]:
    # The states decide the common step, so without them the file would not give the same report again.
    with_states = any(trial.state != "finished" for trial in findings.comparison.trials)
    state = STATE_COLUMN if with_states else ""
    sheets = {
        "scores.csv": (f"method env seed step return {state}", _scores(findings, with_states)),
        "summary.csv": ("method env step seeds mean ci_low ci_high", _summary(findings)),
        "differences.csv": (
            "method baseline env step seeds baseline_seeds difference ci_low ci_high",
            _differences(findings),
        ),
        "aggregate.csv": ("method mean median iqm iqm_low iqm_high p_improve", _aggregate(findings)),
        "runs.csv": ("method env seed state last_step counted return reason commit source", _runs(findings)),
    }
    return {name: write_sheet(header.split(), rows) for name, (header, rows) in sheets.items()}


def _scores(findings: Findings, with_states: bool) -> Rows:
    for trial in findings.comparison.trials:
        for step, value in sorted(trial.returns.items()):
            yield [trial.method, trial.env, trial.seed, step, float(value), *[trial.state] * with_states]


def _summary(findings: Findings) -> Rows:
    for (method, env), cell in findings.comparison.cells.items():
        if cell.trials:
            yield [method, env, findings.comparison.steps[env], len(cell.counted), *(cell.mean or _BLANK)]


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


def _runs(findings: Findings) -> Rows:
    for trial in findings.comparison.trials:
        step = findings.comparison.steps[trial.env]
        score = None if step is None else trial.returns.get(step)
        progress = trial.state, trial.last_step if trial.returns else None, "no" if score is None else "yes"
        origin = trial.reason, trial.commit, trial.source
        yield [trial.method, trial.env, trial.seed, *progress, score, *origin]
