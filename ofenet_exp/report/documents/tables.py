"""The tables as plain text, which Markdown, LaTeX and the page each escape in their own way."""

from dataclasses import dataclass

from ofenet_exp.report import wording
from ofenet_exp.report.caveats import scaling_rule, seed_warnings
from ofenet_exp.report.findings import Findings
from ofenet_exp.report.statistics.comparison import Cell
from ofenet_exp.report.wording import SCORE_DECIMALS, return_decimals, with_interval

NOTHING = "–"


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]  # each starts with an arm's name
    corner: str  # what the other columns are, for when they become rows


def build_tables(findings: Findings) -> list[Table]:
    comparison, baseline = findings.comparison, findings.baseline
    envs, methods = comparison.envs, comparison.methods
    doubts = "".join(f" {warning}" for warning in seed_warnings(comparison))
    seeds = "Seed counts are in parentheses"
    if any(cell.left_out for cell in comparison.cells.values()):
        seeds += "; 2/3 means that one of three runs has no score at that step and is left out"
    when = wording.at_steps(comparison, envs)
    returns = [[method, *(_return(findings, method, env) for env in envs)] for method in methods]
    caption = f"Mean return {when} ± half of its 95% Student's t interval. {seeds}.{doubts}"
    tables = [Table("Final return", caption, ["Arm", *envs], returns, "Environment")]
    if others := [method for method in methods if method != baseline]:
        differences = [[method, *(_difference(findings, method, env) for env in envs)] for method in others]
        caption = (
            f"Mean return minus that of {baseline} {when}, with Welch's 95% interval. "
            f"In parentheses: the arm's seed count, then the baseline's.{doubts}"
        )
        tables.append(
            Table("Difference from the baseline", caption, ["Arm", *envs], differences, "Environment")
        )
    if len(findings.aggregate.envs) > 1:
        tables.append(_across_environments(findings, doubts))
    return tables


def _seeds(cell: Cell) -> str:
    return f"{len(cell.counted)}/{len(cell.trials)}" if cell.left_out else str(len(cell.counted))


def _return(findings: Findings, method: str, env: str) -> str:
    cell = findings.comparison.cells[method, env]
    text = wording.with_margin(cell.mean, return_decimals(findings.comparison, env)) if cell.mean else NOTHING
    return f"{text} (n={_seeds(cell)})"


def _difference(findings: Findings, method: str, env: str) -> str:
    cell, base = (findings.comparison.cells[each, env] for each in (method, findings.baseline))
    gap = cell.minus(base)
    text = with_interval(gap, return_decimals(findings.comparison, env), signed=True) if gap else NOTHING
    return f"{text} (n={_seeds(cell)}, {_seeds(base)})"


def _across_environments(findings: Findings, doubts: str) -> Table:
    across, baseline = findings.aggregate, findings.baseline
    rows = []
    for method, bootstrap in across.bootstraps.items():
        counts = sorted({len(task) for task in across.tasks[method]})
        row = [method, str(counts[0]) if len(counts) == 1 else f"{counts[0]}–{counts[-1]}"]
        row += [
            with_interval(bootstrap.estimate(centre), SCORE_DECIMALS) for centre in ("iqm", "median", "mean")
        ]
        if method != baseline and baseline in across.bootstraps:
            row.append(with_interval(bootstrap.iqm_minus(across.bootstraps[baseline]), SCORE_DECIMALS, True))
            row.append(with_interval(across.improvement[method], 2))
        else:
            row += [NOTHING, NOTHING]
        rows.append(row)
    rows += [[method, *[NOTHING] * 6] for method in findings.comparison.methods if method not in across.tasks]
    caption = (
        f"Normalised scores over {wording.listed(across.envs)}, with 95% stratified bootstrap intervals. "
        f"n counts seeds on each environment; the baseline is {baseline}. {scaling_rule(across)}{doubts}"
    )
    header = ["Arm", "n", "IQM", "Median", "Mean", "IQM − baseline", "P(beats baseline)"]
    return Table("Across environments", caption, header, rows, "Measure")
