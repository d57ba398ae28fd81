"""From the inputs to everything that a report says, before any of it is drawn or written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

from ofenet_exp.basics.errors import UsageError, suggest
from ofenet_exp.report.caveats import find_caveats
from ofenet_exp.report.inputs.arms import ARMS_FILE, ArmsFile, choose_baseline, line_up, read_arms_file
from ofenet_exp.report.inputs.exclusions import leave_out
from ofenet_exp.report.inputs.formulas import Formulas
from ofenet_exp.report.inputs.metric import Better, Metric, keep_metric
from ofenet_exp.report.inputs.references import Reference, distinct
from ofenet_exp.report.inputs.run_folders import logged_metrics, read_runs
from ofenet_exp.report.inputs.score_files import Results, read_results
from ofenet_exp.report.inputs.searches import ONLY_TEST_SEEDS, Search, leave_out_tuning
from ofenet_exp.report.inputs.spellings import rename_tasks
from ofenet_exp.report.inputs.trials import RETURN, clean_label, merge_repeats
from ofenet_exp.report.scaling_notes import scaling_note
from ofenet_exp.report.statistics.aggregate import Aggregate, aggregate
from ofenet_exp.report.statistics.aggregate_curves import AggregateCurves, aggregate_curves
from ofenet_exp.report.statistics.comparison import Comparison, compare
from ofenet_exp.report.statistics.score import Score
from ofenet_exp.report.verdict import Verdict, judge
from ofenet_exp.runs.folder import Run, find_runs

Bold = Literal["best", "tied", "none"]


@dataclass(frozen=True)
class Findings:
    comparison: Comparison
    aggregate: Aggregate
    baseline: str
    verdict: Verdict
    caveats: list[str]  # reasons for doubt
    choices: list[str]  # what the report decided by itself
    input_files: list[Path]
    bold: Bold
    formulas: Formulas
    searches: list[Search]
    smooth: int | None  # as it was given

    @cached_property
    def aggregate_curves(self) -> AggregateCurves | None:
        return aggregate_curves(self.comparison, self.aggregate, self.baseline, self.smooth)


def analyse(
    paths: Sequence[Path],
    baseline: str | None = None,
    step: int | None = None,
    normalise: Path | None = None,
    arms: Path | None = None,
    metric: str = RETURN,
    better: Better | None = None,
    bold: Bold = "best",
    rename_env: Mapping[str, str] | None = None,
    score: str = "last",
    smooth: int | None = None,
    exclude: Sequence[Sequence[str]] = (),
) -> Findings:
    """The options are the flags of `ofenet report`."""
    if bold not in get_args(Bold):
        raise UsageError(f"--bold {bold}: give one of {', '.join(get_args(Bold))}.")
    if smooth is not None and smooth < 1:
        raise UsageError(f"--smooth {smooth}: give a number of evaluations. 1 leaves the curves as they are.")
    scoring = Score.named(score)
    if missing := [path for path in paths if not path.exists()]:
        raise UsageError(
            *(f"{path} does not exist. Give a sweep's folder or a score CSV." for path in missing)
        )
    paths = list({path.resolve(): path for path in paths}.values())
    files = [path for path in paths if not path.is_dir()]
    runs = [run for path in paths if path.is_dir() for run in find_runs(path)]
    runs, searches, of_searches = leave_out_tuning(runs, alone=not files)
    measure = Metric.named(clean_label(metric), better)
    arms_file, choices = _arms_file(arms, runs)
    read = _read(runs, files, measure.name)
    (trials, references, caveats), renamings = rename_tasks(read, arms_file, rename_env or {})

    lineup = line_up(trials, arms_file, {each.method for each in references})
    references, unused = _references(references, arms_file, measure.name, scoring)
    excluded, references, exclusions = leave_out(trials, references, lineup.former_names, exclude)
    wanted = [named for trial, named in zip(trials, lineup.trials, strict=True) if trial not in excluded]
    trials, lacking = keep_metric(wanted, measure.name)
    if not trials:
        logged = sorted(logged_metrics(runs) | {trial.logged_as for trial in read.trials if trial.returns})
        raise UsageError(
            f"No run has logged {measure.name}.{suggest(measure.name, logged)} "
            + (f"Give --metric one of {', '.join(logged)}." if logged else "Wait for their first rows.")
        )
    shown = {trial.method for trial in trials}
    lineup = replace(lineup, trials=trials, methods=[name for name in lineup.methods if name in shown])
    trials, repeats = merge_repeats(trials)

    comparison = compare(trials, lineup.methods, step, measure, references, scoring)
    scored = {method for method in lineup.methods if comparison.scored_envs(method)}
    baseline, notes = choose_baseline(lineup, baseline, arms_file, scored)
    across = aggregate(comparison, baseline, normalise)
    # Leaving out some of an arm's runs may flatter it. Leaving out whole arms is only a choice.
    is_partial = any(lineup.former_names.get(trial.method) in shown for trial in excluded)
    (caveats if is_partial else choices).extend(exclusions)
    choices += [*notes, *repeats, *renamings, *measure.rules(of_runs=bool(runs))]
    choices += [ONLY_TEST_SEEDS] if searches else []
    choices += [scaling_note(across, measure)] if across.envs else []
    caveats += [*of_searches, *lacking, *unused, *find_caveats(comparison, across), *lineup.notes]
    return Findings(
        comparison,
        across,
        baseline,
        judge(comparison, across, baseline),
        [clean_label(text) for text in caveats],
        [clean_label(text) for text in choices],
        [*files, *filter(None, (normalise, arms_file.path))],
        bold,
        arms_file.formulas,
        [
            search.named_as_in(lineup.trials)
            for search in searches
            if search.arm_in(lineup.trials) or not search.arm_in(excluded)
        ],
        smooth,
    )


def _read(runs: Sequence[Run], files: Sequence[Path], metric: str) -> Results:
    trials, damaged = read_runs(runs, metric)
    results = Results(trials, [], [f"Left out: {cause}" for cause in damaged])
    for found in map(read_results, files):
        results.trials.extend(found.trials)
        results.references.extend(found.references)
        results.notes.extend(found.notes)
    if not results.trials:
        alone = "Published means are shown beside runs or scores. Give the report some of those too."
        raise UsageError(*(damaged or [alone]))
    return results


def _arms_file(given: Path | None, runs: Sequence[Run]) -> tuple[ArmsFile, list[str]]:
    sweeps = sorted({run.sweep for run in runs})
    paths = [given] if given else [path for sweep in sweeps if (path := sweep / ARMS_FILE).is_file()]
    if len(paths) > 1 and len({path.read_bytes() for path in paths}) > 1:
        return ArmsFile(), [f"The sweeps' {ARMS_FILE} files differ, so none is used. Choose one with --arms."]
    return read_arms_file(paths[0]) if paths else ArmsFile(), []


def _references(
    references: Sequence[Reference], arms_file: ArmsFile, metric: str, score: Score
) -> tuple[list[Reference], list[str]]:
    if references and score.is_area:
        return [], ["The published means are left out: they are final scores, and this report is on areas."]
    labelled = [replace(each, method=arms_file.labels.get(each.method) or each.method) for each in references]
    notes = [
        f"{each.label} is left out where it is of {each.logged_as}: this report is on {metric}."
        for each in labelled
        if each.logged_as != metric
    ]
    return distinct(each for each in labelled if each.logged_as == metric), list(dict.fromkeys(notes))
