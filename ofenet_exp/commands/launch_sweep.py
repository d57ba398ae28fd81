"""What `ofenet launch` prints as it carries out a sweep."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ofenet_exp.basics.text import counted, duration, size
from ofenet_exp.commands import search_summary, tables
from ofenet_exp.commands.progress import Display
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.launchers.plan import Plan
from ofenet_exp.sweep.estimate import NoEstimate, estimate, wall_seconds
from ofenet_exp.sweep.launch import conclude, launch, prepare
from ofenet_exp.sweep.search.driver import SearchPlan


def run_sweep(source: ConfigSource, words: list[str], multirun: bool, on_plan: Callable[[Plan], None]) -> int:
    plan, launcher = prepare(source, words, multirun)
    on_plan(plan)
    return carry_out(plan, launcher)


def carry_out(plan: Plan, launcher: Any) -> int:
    print(*(f"note: {note}" for note in dict.fromkeys(plan.notes)), plan.describe(), sep="\n", flush=True)
    if plan.shared["dry_run"]:
        print(_cost(plan, launcher) if plan.pending else "There is nothing to train.")
        return 0
    with Display([planned.run for planned in plan.runs]) as plan.watcher:
        if (exit_status := launch(plan, launcher)) is not None:
            return exit_status
    statuses, succeeded, report = conclude(plan)
    if isinstance(plan, SearchPlan):
        print("", *search_summary.summary(plan.sweep, plan.record), sep="\n")
    if statuses:
        names = tables.arm_names(statuses)
        print(f"\n{tables.arm_table(statuses, names)}\n", *tables.footnotes(statuses, names), sep="\n")
    print(f"Report: {report}" if isinstance(report, Path) else f"No report was written: {report}")
    return 0 if succeeded else 1


def _cost(plan: Plan, launcher: Any) -> str:
    """A search's batches follow one another."""
    batches = plan.outlook() if isinstance(plan, SearchPlan) else [plan.pending]
    at_once = launcher.at_once(plan)
    try:
        cost = estimate(Plan(plan.sweep, [planned for batch in batches for planned in batch]))
    except NoEstimate as reason:
        return f"No estimate: {reason}"
    seconds = iter(cost.seconds)
    # Processes take turns on a GPU, so only different GPUs save time.
    lanes = launcher.gpus_at_once(plan) if cost.on_gpu and hasattr(launcher, "gpus_at_once") else at_once
    wall = sum(wall_seconds([next(seconds) for _ in batch], lanes) for batch in batches)
    turns = f", which take turns on {counted(lanes, 'GPU')}; CUDA's MPS may be quicker" * (lanes < at_once)
    others = "\n  The others are taken to cost what the most similar timed one does."
    return (
        f"Estimate, from timing {cost.timed} of {counted(cost.workloads, 'workload')} on this "
        f"{'GPU' if cost.on_gpu else 'CPU'}:\n"
        f"  time    {duration(sum(cost.seconds))} in all, {duration(max(cost.seconds))} for the longest run; "
        f"about {duration(wall)} with {at_once} at once{turns}\n"
        f"  memory  {size(cost.memory_bytes)} for the largest run\n"
        f"  disk    {size(cost.disk_bytes)}{others * (cost.timed < cost.workloads)}"
    )
