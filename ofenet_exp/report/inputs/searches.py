"""The searches among a report's sweeps. Only their winners' test runs are results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.report.inputs.trials import Trial, clean_label
from ofenet_exp.runs.folder import Run
from ofenet_exp.runs.search_record import Record, results_among

ONLY_TEST_SEEDS = "Of a search, only the winner counts, on seeds that it was not tuned on."


@dataclass(frozen=True)
class Search:
    sweep: Path
    record: Record
    name: str  # of its winner, in the report

    def arm_in(self, trials: Iterable[Trial]) -> str | None:
        """The name of its winner, if a test run is among these."""
        tested = {(self.sweep / place).resolve() for place in self.record.tested}
        return next((trial.method for trial in trials if Path(trial.source).resolve() in tested), None)

    def named_as_in(self, trials: Sequence[Trial]) -> "Search":
        return replace(self, name=self.arm_in(trials) or self.name)


def leave_out_tuning(runs: Sequence[Run], alone: bool) -> tuple[list[Run], list[Search], list[str]]:
    """The other runs, the searches that have a winner, and caveats. `alone`: there is no other input."""
    results, records = results_among(runs)
    searches, caveats = [], []
    for sweep, record in records.items():
        if record.winner is None:
            why = f"It has stopped, since {record.halt}" if record.halt else f"It is at {record.progress()}"
            caveats.append(f"The search in {sweep} has no winner yet, and its trials are no results. {why}.")
        else:
            searches.append(Search(sweep, record, clean_label(sweep.name)))
        caveats += [f"In the search {sweep.name}: {doubt}" for doubt in record.doubts()]
    if elsewhere := sorted(
        {run.path for run in runs if run.sweep not in records} - {r.path for r in results}
    ):
        caveats.append(
            f"Left out: {counted(len(elsewhere), 'run')} of a search's winner on one of its tuning seeds, "
            f"such as {elsewhere[0]}."
        )
    if runs and alone and not results:
        untested = "A search was tuned on these runs, so they are no results. Report its winner's test seeds."
        raise UsageError(*([] if searches else caveats) or [untested])
    if len({(len(search.record.trials), len(search.record.seeds)) for search in searches}) > 1:
        budgets = (
            f"{each.name} had {counted(len(each.record.trials), 'trial')} on "
            f"{counted(len(each.record.seeds), 'seed')}"
            for each in searches
        )
        caveats.append(f"The searches' budgets differ, which favours the largest: {'; '.join(budgets)}.")
    return results, searches, caveats
