"""From the inputs to everything that a report says, before any of it is drawn or written."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ofenet_exp.errors import UsageError
from ofenet_exp.report.caveats import find_caveats, scaling_note
from ofenet_exp.report.inputs.arms import ArmsFile, choose_baseline, line_up, read_arms_file
from ofenet_exp.report.inputs.run_folders import read_runs
from ofenet_exp.report.inputs.score_files import read_scores
from ofenet_exp.report.inputs.trials import clean_label, merge_repeats
from ofenet_exp.report.statistics.aggregate import Aggregate, aggregate
from ofenet_exp.report.statistics.comparison import Comparison, compare
from ofenet_exp.report.verdict import Verdict, judge
from ofenet_exp.runs.folder import find_runs

ARMS_FILE = "arms.yaml"


@dataclass(frozen=True)
class Findings:
    comparison: Comparison
    aggregate: Aggregate
    baseline: str
    verdict: Verdict
    caveats: list[str]  # reasons for doubt
    choices: list[str]  # what the report decided by itself
    input_files: list[Path]


def analyse(
    paths: Sequence[Path],
    baseline: str | None = None,
    step: int | None = None,
    normalise: Path | None = None,
    arms: Path | None = None,
) -> Findings:
    if missing := [path for path in paths if not path.exists()]:
        raise UsageError(
            *(f"{path} does not exist. Give a sweep's folder or a score CSV." for path in missing)
        )
    paths = list({path.resolve(): path for path in paths}.values())
    files = [path for path in paths if not path.is_dir()]
    runs = [run for path in paths if path.is_dir() for run in find_runs(path)]
    (trials, damaged), choices = read_runs(runs), []
    if damaged and not (trials or files):
        raise UsageError(*damaged)
    caveats = [f"Left out: {cause}" for cause in damaged]
    for path in files:
        found, notes = read_scores(path)
        trials += found
        caveats += notes

    if arms is None:
        stored = [
            path for sweep in sorted({run.sweep for run in runs}) if (path := sweep / ARMS_FILE).is_file()
        ]
        if len({path.read_bytes() for path in stored}) > 1:
            choices.append(f"The sweeps' {ARMS_FILE} files differ, so none is used. Choose one with --arms.")
        elif stored:
            arms = stored[0]
    arms_file = read_arms_file(arms) if arms else ArmsFile()
    lineup = line_up(trials, arms_file)
    trials, repeats = merge_repeats(lineup.trials)

    comparison = compare(trials, lineup.methods, step)
    scored = {method for method in lineup.methods if comparison.scored_envs(method)}
    baseline, notes = choose_baseline(lineup, baseline, arms_file, scored)
    across = aggregate(comparison, baseline, normalise)
    choices += [*notes, *repeats, *([scaling_note(across)] if across.envs else [])]
    caveats += [*find_caveats(comparison, across), *lineup.notes]
    return Findings(
        comparison,
        across,
        baseline,
        judge(comparison, across, baseline),
        [clean_label(text) for text in caveats],
        [clean_label(text) for text in choices],
        [*files, *filter(None, (normalise, arms))],
    )
