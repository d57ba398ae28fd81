"""Runs and arms as text."""

import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping

from ofenet_exp.basics.text import duration, printable, table
from ofenet_exp.launchers.slurm import submissions
from ofenet_exp.runs.arms import members, sampled_configs
from ofenet_exp.runs.code_versions import differences, edited_since
from ofenet_exp.runs.folder import Run, Status, stalled_seconds

Statuses = Mapping[Run, Status]
RUN_HEADER = ("run", "state", "step", "return", "steps/s", "left")
ARM_HEADER = ["arm", "step", "mean final return", "std", "seeds", "left out"]


def arm_names(statuses: Statuses) -> dict[Run, str]:
    """For each run, a name that only the seeds of its arm in its folder share."""
    placed = members(sampled_configs(statuses), statuses)
    several_tasks = len({member.task for member in placed.values()}) > 1
    names = {run: f"{each.task} " * several_tasks + each.name for run, each in placed.items()}
    folders = defaultdict(set)
    for run, name in names.items():
        folders[name].add(run.arm)
    # A copy of an arm's folder has nothing else to tell it apart.
    names = {
        run: f"{name} ({run.arm[-10:]})" if len(folders[name]) > 1 else name for run, name in names.items()
    }
    of_folder = {run.arm: name for run, name in names.items()}
    return {run: names.get(run) or of_folder.get(run.arm, run.arm) for run in statuses}


def stale_files(statuses: Statuses) -> dict[Run, list[str]]:
    """For the runs whose code has been edited since they trained."""
    with_code = {run: status for run, status in statuses.items() if status.get("code")}
    found: dict[int, list[str]] = {}
    for run, config in (configs := sampled_configs(with_code)).items():
        if id(config) not in found:
            found[id(config)] = edited_since(run, statuses[run], config)
    return {run: found[id(config)] for run, config in configs.items() if found[id(config)]}


def run_name(run: Run, names: Mapping[Run, str]) -> str:
    return printable(f"{names[run]} seed={run.seed}")


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1f}"


def run_row(run: Run, status: Status, names: Mapping[Run, str]) -> tuple[str, ...]:
    running = status["state"] == "running"
    stalled = stalled_seconds(status)
    left = status.get("seconds_left") if running and not stalled else None
    return (
        run_name(run, names),
        f"stalled for {duration(stalled)}"
        if stalled
        else (running and status.get("phase")) or status["state"],
        f"{status['step']}/{status.get('steps', '?')}",
        _number(status.get("return")),
        _number(status.get("steps_per_s") if running and not stalled else None),
        "-" if left is None else duration(left),
    )


def job_cell(status: Status) -> str:
    """An unfinished run's SLURM job, and why it waits."""
    words = [status.get("job"), status.get("job_state")]
    if status.get("job_reason") and status["job_state"] != submissions.UNKNOWN:
        words.append(f"({status['job_reason']})")
    return " ".join(filter(None, words))


def count_states(statuses: Statuses) -> str:
    counts = Counter(status["state"] for status in statuses.values())
    return ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))


def arm_rows(statuses: Statuses, names: Mapping[Run, str]) -> list[list[str]]:
    """Final returns of finished runs. Seeds that ended at different steps are never averaged together."""
    returns: dict[str, dict[int | None, list[float]]] = {names[run]: defaultdict(list) for run in statuses}
    unfinished: dict[str, dict[Run, Status]] = defaultdict(dict)
    for run, status in statuses.items():
        if status["state"] == "finished" and status.get("return") is not None:
            returns[names[run]][status["step"]].append(status["return"])
        else:
            unfinished[names[run]][run] = status
    return [
        [
            *(arm, str(step or "-"), _number(statistics.fmean(values) if values else None)),
            _number(statistics.stdev(values) if len(values) > 1 else None),
            *(str(len(values)), count_states(unfinished[arm])),
        ]
        for arm, by_step in returns.items()
        for step, values in (by_step or {None: []}).items()
    ]


def arm_table(statuses: Statuses, names: Mapping[Run, str]) -> str:
    rows = arm_rows(statuses, names)
    return table(ARM_HEADER if any(row[-1] for row in rows) else [*ARM_HEADER[:-1], ""], rows)


def trouble(run: Run, status: Status, names: Mapping[Run, str]) -> str:
    cause = printable(status.get("reason") or "")
    return f"{run_name(run, names)} {status['state']}: {cause}\n  log: {run.log_path}"


def footnotes(statuses: Statuses, names: Mapping[Run, str]) -> list[str]:
    """Each failure with its cause and log, and what runs have noted about themselves."""
    lines = []
    for run, status in statuses.items():
        if status["state"] in ("failed", "diverged", "damaged"):
            lines.append(trouble(run, status, names))
        elif status["state"] == "interrupted" and os.path.exists(status.get("job_log", "")):
            lines.append(
                f"{run_name(run, names)} interrupted: {status['reason']}\n  log: {status['job_log']}"
            )
        elif stalled := stalled_seconds(status):
            stall = f"has made no progress for {duration(stalled)}. The stack in its log shows where it waits"
            lines.append(f"{run_name(run, names)} {stall}\n  log: {run.log_path}")
        lines += [f"note: {run_name(run, names)}: {printable(note)}" for note in status.get("notes", ())]
    with_code = {run: status for run, status in statuses.items() if status.get("code")}
    code = {
        run_name(run, names): each.code for run, each in members(sampled_configs(with_code), statuses).items()
    }
    lines += [f"note: {printable(difference)}" for difference in differences(code)]
    doubts = {s["job_reason"] for s in statuses.values() if s.get("job_state") == submissions.UNKNOWN}
    return lines + [f"note: runs in SLURM are shown as last recorded, since {doubt}." for doubt in doubts]
