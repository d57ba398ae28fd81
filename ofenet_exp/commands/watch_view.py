"""What `ofenet status --watch` shows: each arm's curve under its task, and the runs that are in trouble."""

import statistics
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ofenet_exp.basics.text import counted, duration, printable, table
from ofenet_exp.commands import sparklines, tables
from ofenet_exp.runs.arms import members, sampled_configs
from ofenet_exp.runs.folder import Run, Status, stalled_seconds
from ofenet_exp.runs.following import Followed
from ofenet_exp.runs.naming import natural_order
from ofenet_exp.runs.search_record import roles_among

_HEADER = ("arm", "curve", "return", "trend", "done", "left", "runs")
_BESIDE_THE_CURVE = 52  # characters for the columns after it
_LEAST_CURVE, _MOST_CURVE, _TALLEST = 10, 50, 3
_LEAST_NAME = 30  # longer names wrap, on a narrow screen
_TROUBLES_SHOWN = 4
_BROKEN = ("failed", "diverged", "damaged")


class Place(NamedTuple):
    task: str
    arm: str
    folder: str  # keeps a copy of an arm apart from it


def places_of(statuses: tables.Statuses) -> dict[Run, Place]:
    placed, roles = members(sampled_configs(statuses), statuses), roles_among(statuses)[0]
    several_sweeps = len({run.sweep for run in statuses}) > 1
    of_folder = {run.path.parent: member for run, member in placed.items()}
    places = {}
    for run in statuses:
        member = placed.get(run) or of_folder.get(run.path.parent)
        task, arm = (member.task, member.name) if member else ("unknown task", run.arm)
        role = f" ({roles[run][0]})" if run in roles else ""
        places[run] = Place(f"{run.sweep.name}: " * several_sweeps + task, arm + role, str(run.path.parent))
    return places


def pages(
    runs: Mapping[Run, Followed], places: Mapping[Run, Place], width: int, height: int | None
) -> list[list[str]]:
    """The lines of each screenful. With no height, one page has everything."""
    tasks: dict[str, dict[Place, dict[Run, Followed]]] = defaultdict(lambda: defaultdict(dict))
    for run, followed in runs.items():
        tasks[places[run].task][places[run]][run] = followed
    statuses = {run: followed.status for run, followed in runs.items()}
    head, foot = _headline(statuses, places), _troubles(statuses, places, height and _TROUBLES_SHOWN)
    room = max(2, height - len(foot) - 3) if height else sys.maxsize
    arms = sum(map(len, tasks.values()))
    tall = max(1, min(_TALLEST, (room - len(tasks)) // arms)) if height else 1
    longest = max(len(place.arm) for place in places.values())
    names = min(longest, max(_LEAST_NAME, width - _BESIDE_THE_CURVE - _LEAST_CURVE))
    across = max(_LEAST_CURVE, min(_MOST_CURVE, width - names - _BESIDE_THE_CURVE))

    sections = [_section(task, own, names, across, tall) for task, own in sorted(tasks.items())]
    header, *lines = table(_HEADER, [row for _, rows in sections for row in rows]).split("\n")
    bodies: list[list[str]] = [[]]
    for title, rows in sections:
        own, lines = lines[: len(rows)], lines[len(rows) :]
        for start in range(0, len(own), room - 1):
            if len(bodies[-1]) + len(part := [title, *own[start : start + room - 1]]) > room:
                bodies.append([])
            bodies[-1] += part
    numbers = [f" Page {n} of {len(bodies)}." * (len(bodies) > 1) for n in range(1, len(bodies) + 1)]
    return [[head + number, header, *body, *foot] for number, body in zip(numbers, bodies, strict=True)]


def _section(
    task: str, arms: Mapping[Place, Mapping[Run, Followed]], names: int, across: int, tall: int
) -> tuple[str, list[Sequence[str]]]:
    """A title and rows. The task's curves share both axes."""
    everyone = [run for runs in arms.values() for run in runs.values()]
    end = max(max([run.status.get("steps") or 0, *run.returns]) for run in everyone)
    curves = {
        place: sparklines.mean_curve([run.returns for run in runs.values()], end, across)
        for place, runs in arms.items()
    }
    values = [value for curve in curves.values() for value in curve]
    low, high = min(values, default=0), max(values, default=0)
    rows: list[Sequence[str]] = []
    for place, runs in sorted(arms.items(), key=lambda entry: natural_order(entry[0].arm)):
        bars = [line.ljust(across) for line in sparklines.bars(curves[place], low, high, tall)]
        name = textwrap.wrap(place.arm, names, break_on_hyphens=False)
        lines = max(len(name), tall)
        *above, last = zip([""] * (lines - len(name)) + name, [""] * (lines - tall) + bars, strict=True)
        rows += [(*line, *[""] * (len(_HEADER) - 2)) for line in above]
        rows.append((*last, *_figures(runs)))
    scale = f", returns from {_number(low)} to {_number(high)}" * bool(values)
    return printable(f"== {task}: {end:,} steps{scale}"), rows


def _figures(runs: Mapping[Run, Followed]) -> Iterator[str]:
    """The return and the trend are those of the runs that have not broken."""
    statuses = {run: followed.status for run, followed in runs.items()}
    sound = [run.returns for run in runs.values() if run.returns and run.status["state"] not in _BROKEN]
    yield _number(statistics.fmean(returns[max(returns)] for returns in sound)) if sound else "-"
    change = sparklines.trend(sound)
    yield (
        "-"
        if change is None
        else f"{'up' if change > 0 else 'down'} {_number(abs(change))}"
        if change
        else "flat"
    )
    steps = [(status["step"], status.get("steps") or status["step"]) for status in statuses.values()]
    yield f"{100 * sum(map(min, steps)) // (sum(goal for _, goal in steps) or 1)}%"
    left = [seconds for status in statuses.values() if (seconds := _seconds_left(status)) is not None]
    waits = any(status["state"] == "queued" for status in statuses.values())
    yield f"{'over ' * waits}{duration(max(left))}" if left else "-"
    yield tables.count_states(statuses)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _seconds_left(status: Status) -> float | None:
    return (
        status.get("seconds_left") if status["state"] == "running" and not stalled_seconds(status) else None
    )


def _headline(statuses: tables.Statuses, places: Mapping[Run, Place]) -> str:
    """A queued run is taken to go at the pace of its arm's other runs, with as many at once as now."""
    text = f"{counted(len(statuses), 'run')}: {tables.count_states(statuses)}."
    running = [seconds for status in statuses.values() if (seconds := _seconds_left(status)) is not None]
    if not running:
        return text
    paces = {places[run]: pace for run, status in statuses.items() if (pace := status.get("steps_per_s"))}
    queued = {run: status for run, status in statuses.items() if status["state"] == "queued"}
    waiting = [
        max(0, (status.get("steps") or 0) - status["step"]) / paces[places[run]]
        for run, status in queued.items()
        if places[run] in paces
    ]
    seconds = max([*running, *waiting, sum([*running, *waiting]) / len(running)])
    return f"{text} {'About' if len(waiting) == len(queued) else 'Over'} {duration(seconds)} left."


def _troubles(statuses: tables.Statuses, places: Mapping[Run, Place], most: int | None) -> list[str]:
    """The latest first."""
    lines = []
    for run, status in sorted(statuses.items(), key=lambda entry: -entry[1].get("updated", 0)):
        name = f"{places[run].task} {places[run].arm} seed={run.seed}"
        if status["state"] in _BROKEN:
            lines.append(printable(f"{name} {status['state']}: {status.get('reason') or ''}"))
        elif stalled := stalled_seconds(status):
            lines.append(printable(f"{name} has made no progress for {duration(stalled)}"))
    if not lines:
        return []
    more = f"{len(lines) - most:,} more are in trouble. " if most and len(lines) > most else ""
    return [*lines[:most], f"{more}`ofenet status` without --watch names the logs."]
