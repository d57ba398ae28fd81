"""Runs and arms as text, from their status files alone."""

import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping

from ofenet_exp.runs import submissions
from ofenet_exp.runs.folder import Run, Status, stalled_seconds
from ofenet_exp.runs.naming import Arm, name_arms, name_tasks
from ofenet_exp.runs.stored_code import differences
from ofenet_exp.text import duration, printable, table

Statuses = Mapping[Run, Status]
RUN_HEADER = ("run", "state", "step", "return", "steps/s", "left")
ARM_HEADER = ["arm", "step", "mean final return", "std", "seeds", "left out"]


def _is_labelled(status: Status) -> bool:
    """A damaged run may be another arm's."""
    return "label" in status and status["state"] != "damaged"


def arm_names(statuses: Statuses) -> dict[str, str]:
    """For each arm's folder, a name that no other has."""
    arms = {run.arm: Arm.of_status(status) for run, status in statuses.items() if _is_labelled(status)}
    names, tasks = name_arms(arms), name_tasks(arms)
    if len(set(tasks.values())) > 1:
        names = {folder: f"{tasks[folder]} {name}" for folder, name in names.items()}
    uses = Counter(names.values())
    unique = {
        folder: name if uses[name] == 1 else f"{name} ({folder[-10:]})" for folder, name in names.items()
    }
    return {run.arm: unique.get(run.arm, run.arm) for run in statuses}


def run_name(run: Run, names: Mapping[str, str]) -> str:
    return printable(f"{names[run.arm]} seed={run.seed}")


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1f}"


def run_row(run: Run, status: Status, names: Mapping[str, str]) -> tuple[str, ...]:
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


def arm_rows(statuses: Statuses, names: Mapping[str, str]) -> list[list[str]]:
    """Final returns of finished runs. Seeds that ended at different steps are never averaged together."""
    returns: dict[str, dict[int | None, list[float]]] = {arm: defaultdict(list) for arm in names}
    unfinished: dict[str, dict[Run, Status]] = defaultdict(dict)
    for run, status in statuses.items():
        if status["state"] == "finished" and status.get("return") is not None:
            returns[run.arm][status["step"]].append(status["return"])
        else:
            unfinished[run.arm][run] = status
    return [
        [
            *(names[arm], str(step or "-"), _number(statistics.fmean(values) if values else None)),
            _number(statistics.stdev(values) if len(values) > 1 else None),
            *(str(len(values)), count_states(unfinished[arm])),
        ]
        for arm, by_step in returns.items()
        for step, values in (by_step or {None: []}).items()
    ]


def arm_table(statuses: Statuses, names: Mapping[str, str]) -> str:
    rows = arm_rows(statuses, names)
    return table(ARM_HEADER if any(row[-1] for row in rows) else [*ARM_HEADER[:-1], ""], rows)


def trouble(run: Run, status: Status, names: Mapping[str, str]) -> str:
    cause = printable(status.get("reason") or "")
    return f"{run_name(run, names)} {status['state']}: {cause}\n  log: {run.log_path}"


def footnotes(statuses: Statuses, names: Mapping[str, str]) -> list[str]:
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
    code = {run_name(run, names): status["code"] for run, status in statuses.items() if status.get("code")}
    lines += [f"note: {printable(difference)}" for difference in differences(code)]
    doubts = {s["job_reason"] for s in statuses.values() if s.get("job_state") == submissions.UNKNOWN}
    return lines + [f"note: runs in SLURM are shown as last recorded, since {doubt}." for doubt in doubts]
