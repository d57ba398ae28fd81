"""A search as text, from its record alone."""

from pathlib import Path

from ofenet_exp.basics.text import printable, table
from ofenet_exp.runs.identity import show
from ofenet_exp.runs.search_record import BEST_FILE, FOLDER, TRIALS_FILE, Record

_TRIALS_SHOWN = 10


def summary(sweep: Path, record: Record) -> list[str]:
    """The trials that came furthest, those that broke down, and the winner."""
    trials = list(enumerate(record.trials))
    scored = sorted(
        ((number, trial) for number, trial in trials if trial.score is not None),
        key=lambda entry: (-len(entry[1].rungs), -(entry[1].score or 0)),
    )
    rows = [
        [
            str(number),
            *(show(t.values[key]) for key in record.space),
            t.state,
            str(record.steps_of(t)),
            f"{t.score:.5g}",
        ]
        for number, t in scored[:_TRIALS_SHOWN]
    ]
    lines = [f"Search: {record.progress()}. All are in {sweep / FOLDER / TRIALS_FILE}"]
    lines += [table(["trial", *record.space, "state", "steps", "tuning score"], rows)] if rows else []
    troubled = [f"trial {number} {t.state}: {printable(t.reason)}" for number, t in trials if t.reason]
    lines += [*troubled[:_TRIALS_SHOWN], *(f"note: {printable(doubt)}" for doubt in record.doubts())]
    if record.winner is not None:
        lines.append(
            f"Trial {record.winner} won: {sweep / FOLDER / BEST_FILE}. Only its test seeds are a result."
        )
    if record.halt:
        lines.append(f"The search has stopped, since {printable(record.halt).rstrip('.')}.")
    return lines
