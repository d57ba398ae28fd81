"""Preparing a sweep, launching it, and concluding it."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ofenet_exp.backends.cpu import native
from ofenet_exp.backends.cpu.bfloat16_gain import note_on_bfloat16
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config.request import Request, read_request
from ofenet_exp.config.search import SearchRequest
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.launchers.local import LocalLauncher
from ofenet_exp.launchers.plan import Plan
from ofenet_exp.runs import user_modules
from ofenet_exp.runs.folder import UNFINISHED, Run, Status
from ofenet_exp.runs.search_record import Record, results_among
from ofenet_exp.runs.user_modules import Source
from ofenet_exp.sweep.elsewhere import notes_on_finished_elsewhere
from ofenet_exp.sweep.plan import make_plan
from ofenet_exp.sweep.search.driver import SearchPlan, plan_search
from ofenet_exp.tracking import mirror, settings
from ofenet_exp.training.assemble import choose_device, part_of


def prepare(
    source: ConfigSource,
    words: list[str],
    multirun: bool = True,
    code: Mapping[str, Source] | None = None,
    continued: Record | None = None,
) -> tuple[Plan, Any]:
    """The plan and its launcher, or a UsageError with all the problems. Nothing is written.

    `code` takes the place of the user's files, where an earlier launch is continued. `continued` is the
    search whose command this is.
    """
    user_modules.watch(code)
    if isinstance(request := read_request(source, words, multirun), SearchRequest):
        request.ignores_added_keys = bool(continued and continued.ignores_added_keys)
        return _with_launcher(plan_search(request, source, words))
    return prepare_request(request)


def prepare_request(request: Request) -> tuple[Plan, Any]:
    plan = make_plan(request)
    plan.notes += notes_on_finished_elsewhere(plan)
    runs = [planned.run for planned in plan.runs]
    with contextlib.suppress(UsageError):  # the report names a damaged record
        if left_out := len(runs) - len(results_among(runs)[0]):
            plan.notes.append(
                f"The search in this folder was tuned on {left_out} of these runs, so they are no results. "
                "Give other seeds, or another name."
            )
    return _with_launcher(plan)


def _with_launcher(plan: Plan) -> tuple[Plan, Any]:
    kind, options = part_of(plan.shared["launcher"])
    launcher = kind(**options)
    objections = plan.check(launcher) if isinstance(plan, SearchPlan) else launcher.check(plan)
    if problems := [*plan.problems, *settings.problems(plan.shared), *objections]:
        raise UsageError(*problems)
    return plan, launcher


def launch(plan: Plan, launcher: Any) -> int | None:
    """None once the runs have ended. Otherwise they were stopped or are in SLURM, and this is a status."""
    if isinstance(plan, SearchPlan):
        return plan.carry_out(launcher, launch)
    plan.claim_folders()
    for planned in plan.runs:
        if planned.mends:
            planned.mend()
    plan.name_finished_tasks()
    plan.study.write_names(plan.sweep)
    if not plan.pending:
        return None
    is_local = isinstance(launcher, LocalLauncher)
    if trouble := native.build().trouble if is_local else native.build_for_other_nodes():
        plan.watcher.say(f"note: {trouble}")
    halved = next((p.config for p in plan.pending if p.config["precision"] == "bfloat16"), None)
    on_this_cpu = halved and is_local and choose_device(halved["device"]).type == "cpu"
    if (
        halved
        and on_this_cpu
        and (note := note_on_bfloat16(halved["backend"] != "autograd" and halved["threads"] == 1))
    ):
        plan.watcher.say(f"note: {note}")
    if not is_local:  # each of its workers starts a mirror of its own
        return launcher.launch(plan)
    runs, set_aside = [p.run for p in plan.runs], [p.replaces for p in plan.runs if p.replaces]
    with mirror.for_sweep(plan.shared, runs, plan.watcher.warn, set_aside) as shared:
        status = launcher.launch(plan)
        shared.hurried = lambda: status is not None
    return status


class Outcome(NamedTuple):
    statuses: dict[Run, Status]
    succeeded: bool
    report: Path | UsageError | OSError  # its page, or why there is none


def conclude(plan: Plan) -> Outcome:
    from ofenet_exp.report.publish import write_report  # SciPy and Matplotlib need not delay a launch

    statuses = {planned.run: planned.run.status(thorough=True) for planned in plan.runs}
    succeeded = all(_has_reached(statuses[p.run], p.config["train"]["steps"]) for p in plan.runs)
    succeeded &= not isinstance(plan, SearchPlan) or plan.succeeded
    try:
        return Outcome(statuses, succeeded, write_report([plan.sweep]))
    except (UsageError, OSError) as error:
        return Outcome(statuses, succeeded, error)


def _has_reached(status: Status, steps: int) -> bool:
    """Another launcher may be extending the run by now."""
    extended = status["state"] in UNFINISHED and status["step"] >= steps and status.get("steps", 0) > steps
    return status["state"] == "finished" or extended
