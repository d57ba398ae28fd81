"""The runs of a plan that are already finished under another `name`."""

import contextlib
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.launchers.plan import Plan, PlannedRun
from ofenet_exp.runs.folder import Run
from ofenet_exp.runs.search_record import results_among
from ofenet_exp.sweep.staleness import Staleness
from ofenet_exp.sweep.stored_arms import StoredArms


def notes_on_finished_elsewhere(plan: Plan) -> Iterator[str]:
    """One for each sweep beside the plan's that has finished some of the runs that it is about to train."""
    wanted = [planned for planned in plan.runs if planned.action in ("new", "resumed", "extended")]
    for sweep in sorted(plan.sweep.parent.glob("*/")) if wanted else ():
        found = []
        with contextlib.suppress(UsageError, OSError, KeyError):  # its faults do not concern this launch
            found = [] if sweep.resolve() == plan.sweep.resolve() else _finished_in(sweep, wanted)
        if found:
            report = ["ofenet", "report", sweep, plan.sweep, "--out", plan.sweep / "report_on_both"]
            yield (
                f"name={sweep.name} has already finished {len(found):,} of the runs that this launch trains, "
                f"such as {found[0].path}. You can leave those out, and report on both folders: "
                + shlex.join(map(str, report))
            )


def _finished_in(sweep: Path, wanted: Sequence[PlannedRun]) -> list[Run]:
    """Only those that a report would count, and that trained with the user's present code."""
    arms = {planned.run.arm: planned.config for planned in wanted}
    stored, staleness = StoredArms(sweep, arms.values()), Staleness(harmless=False)
    folders, found = {arm: stored.folder_of(config) for arm, config in arms.items()}, []
    for planned in wanted:
        if not (folder := folders[planned.run.arm]):
            continue
        status = (run := Run(sweep / folder / planned.run.path.name)).status()
        is_done = status["state"] == "finished" and status["step"] >= planned.config["train"]["steps"]
        if is_done and not staleness.look_at(run, planned.config):
            found.append(run)
    return results_among(found)[0]
