"""A sweep from start to end: check everything, print the plan, launch, and conclude."""

from typing import Any

from ofenet_exp.errors import UsageError
from ofenet_exp.report.command import write_report
from ofenet_exp.sweep import summary
from ofenet_exp.sweep.checks import Checker
from ofenet_exp.sweep.compose import Composer
from ofenet_exp.sweep.estimate import estimate
from ofenet_exp.sweep.expand import expand, read_study
from ofenet_exp.sweep.flags import ConfigSource
from ofenet_exp.sweep.local import LocalLauncher
from ofenet_exp.sweep.pairing import LeftOut
from ofenet_exp.sweep.plan import Plan, make_plan
from ofenet_exp.tracking import mirror, settings
from ofenet_exp.training.assemble import arguments, locate
from ofenet_exp.tuned import native


def prepare(source: ConfigSource, overrides: list[str], multirun: bool = True) -> tuple[Plan, Any]:
    """The plan and its launcher, or a UsageError with all the problems. Nothing is written."""
    composer = Composer(source)
    checker, requested, left_out = Checker(composer), [], []
    study = read_study(composer, overrides)
    for draft in expand(composer, study, overrides, multirun):
        try:
            requested.append(checker.check(draft))
        except LeftOut as reason:
            left_out.append(str(reason))
        except UsageError as error:
            composer.problems += error.problems
    if not requested:
        raise UsageError(*composer.problems, *left_out)
    plan = make_plan(requested)
    plan.notes[:0], plan.study = (
        [*(f"Left out of the glob: {reason}" for reason in left_out), *checker.notes],
        study,
    )
    plan.problems += settings.problems(plan.shared)
    launcher = locate(plan.shared["launcher"])(**arguments(plan.shared["launcher"]))
    if problems := [*composer.problems, *plan.problems, *launcher.check(plan)]:
        raise UsageError(*problems)
    return plan, launcher


def conduct(source: ConfigSource, overrides: list[str], multirun: bool) -> int:
    plan, launcher = prepare(source, overrides, multirun)
    for note in dict.fromkeys(plan.notes):
        print(f"note: {note}")
    print(plan.describe(), flush=True)
    if plan.shared["dry_run"]:
        print(estimate(plan, launcher.at_once(plan)) if plan.pending else "There is nothing to train.")
        return 0
    plan.claim_folders()
    plan.study.write_names(plan.sweep)
    if plan.pending and (exit_status := _launch(launcher, plan)) is not None:
        return exit_status
    return _conclude(plan)


def _launch(launcher: Any, plan: Plan) -> int | None:
    if not isinstance(launcher, LocalLauncher):  # each of its workers starts a mirror of its own
        native.build_for_other_nodes()
        return launcher.launch(plan)
    native.build()  # once, before the workers start
    to_be_set_aside = [planned.replaces for planned in plan.runs if planned.replaces]
    with mirror.for_sweep(plan.shared, [planned.run for planned in plan.runs], to_be_set_aside) as shared:
        exit_status = launcher.launch(plan)
        shared.hurried = lambda: exit_status is not None
    return exit_status


def _conclude(plan: Plan) -> int:
    statuses = {planned.run: planned.run.status() for planned in plan.runs}
    names = summary.arm_names(statuses)
    print(f"\n{summary.arm_table(statuses, names)}\n")
    for line in summary.footnotes(statuses, names):
        print(line)
    try:
        print(f"Report: {write_report([plan.sweep])}")
    except (UsageError, OSError) as error:
        print(f"No report was written: {error}")
    return 0 if all(status["state"] == "finished" for status in statuses.values()) else 1
