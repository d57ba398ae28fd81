"""`--exclude`: the runs and published means that the user leaves out of a report."""

from collections.abc import Mapping, Sequence

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.report.inputs.choice import choose
from ofenet_exp.report.inputs.references import Reference
from ofenet_exp.report.inputs.trials import Trial


def leave_out(
    trials: Sequence[Trial],
    references: Sequence[Reference],
    labels: Mapping[str, str],
    exclude: Sequence[Sequence[str]],
) -> tuple[set[Trial], list[Reference], list[str]]:
    """The excluded trials, the references that remain, and a note on each use of the flag."""
    published = {Trial(each.label, each.env, "", each.place, {}): each for each in references}
    labels = {each.label: each.label for each in references} | dict(labels)
    excluded, notes = set[Trial](), []
    for words in exclude:
        try:
            chosen = choose([*trials, *published], words, labels)
        except UsageError as error:
            hint = " Its words all hold for one run, so repeat the flag for another arm." * (len(words) > 1)
            raise UsageError(f"--exclude {' '.join(words)}: {error}{hint}") from None
        excluded.update(chosen)
        names = "; ".join(dict.fromkeys(labels[trial.method] for trial in chosen))
        if runs := sum(trial not in published for trial in chosen):
            names = f"{counted(runs, 'run')} of {names}"
        notes.append(f"--exclude {' '.join(words)} leaves out {names}.")
    if excluded.issuperset(trials):
        raise UsageError("--exclude leaves no run to report on. Choose fewer.")
    return excluded, [each for trial, each in published.items() if trial not in excluded], notes
