"""What HIRO tells the planner: which entries its settings name, what it cannot work on, and its sizes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ofenet_exp.basics.errors import UsageError, suggest
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.buffers.segments import Segments
from ofenet_exp.interfaces import Agent, Extractor, Settings, Spaces
from ofenet_exp.nets.footprint import mlp_bytes

# Parts of the observation by their keys, or entries of the flattened one by their numbers.
Entries = Sequence[int | str] | int | str
CANDIDATES = 10
_AUTO = {"subgoal": "achieved_goal", "task_goal": "desired_goal"}


def entries(key: str, named: Entries, spaces: Spaces) -> list[int]:
    """The numbers of the entries that `agent.subgoal` or `agent.task_goal` names."""
    size = spaces.obs_size
    parts = {"all": range(size), **{name: range(start, stop) for name, start, stop in spaces.parts}}
    if named == "auto":
        return list(parts.get(_AUTO[key], ()))
    found: list[int] = []
    for name in [named] if isinstance(named, int | str) else named:
        if isinstance(name, int) and -size <= name < size:
            found.append(name % size)
        elif isinstance(name, str) and name in parts:
            found += parts[name]
        else:
            raise UsageError(
                f"the observation has no {name!r}.{suggest(str(name), parts)} {_choices(spaces)}"
            )
    if len(set(found)) < len(found):
        raise UsageError("it names an entry twice. Name each once.")
    return found


def _choices(spaces: Spaces) -> str:
    keys = ", ".join(f"{name} ({start} to {stop - 1})" for name, start, stop in spaces.parts)
    by_key = f"keys among {keys}, " if keys else ""
    return f"Give a list of entries from 0 to {spaces.obs_size - 1}, {by_key}or all."


def limits(given: Sequence[float] | float | str, coordinates: int) -> list[float] | None:
    """One for each coordinate, or None where they are measured."""
    if isinstance(given, str):
        return None
    return [float(limit) for limit in (given if isinstance(given, Sequence) else [given] * coordinates)]


def with_target(spaces: Spaces, coordinates: int) -> Spaces:
    """The worker's buffer keeps the subgoal's target at the end of each observation."""
    return replace(spaces, obs_size=spaces.obs_size + coordinates)


class PlannedAsHIRO(Agent):
    @staticmethod
    def check_pairing(settings: Settings, spaces: Spaces) -> dict[str, str]:
        if spaces.image:
            return {
                "extractor": "its subgoals are coordinates, not images. Choose extractor=dummy or ofenet."
            }
        if settings.get("subgoal") == "auto" and not entries("subgoal", "auto", spaces):
            problem = (
                "the observation has no achieved_goal, so agent.subgoal must name the subgoals' coordinates"
            )
            return {"agent": f"{problem}, such as a position. {_choices(spaces)}"}
        return {}

    @staticmethod
    def check(settings: Settings, spaces: Spaces) -> dict[str, str]:
        found = {}
        for key in _AUTO:
            try:
                found[key] = entries(key, settings[key], spaces)
            except UsageError as error:
                return {key: str(error)}
        if not (count := len(found["subgoal"])):
            return {} if settings["subgoal"] == "auto" else {"subgoal": f"it is empty. {_choices(spaces)}"}
        if shared := sorted(set(found["subgoal"]) & set(found["task_goal"])):
            return {
                "subgoal": f"the entries {shared} are the task's goal, which the worker does not see. "
                "Leave them out, or set agent.task_goal=[]."
            }
        if (given := limits(settings["subgoal_limit"], count)) is not None and len(given) != count:
            return {
                "subgoal_limit": f"a subgoal has {count} coordinates. Give that many limits, one, or auto."
            }
        return {}

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        """Names stay as they are typed, since they say more than numbers."""
        levels = ("manager", "worker")  # entropy replaces the noise, so arms that differ in it are one
        return {f"{level}_noise": 0.0 for level in levels if settings[f"{level}_entropy"]}

    @classmethod
    def resolve_pairing(cls, settings: Settings, extractor: type[Extractor], its_settings: Settings) -> dict:
        return {} if extractor.holds_still else {"realign": False}

    @staticmethod
    def storage_bytes(settings: Settings, spaces: Spaces, steps: int) -> int:
        size, horizon = settings["buffer_size"], settings["horizon"]
        coordinates = len(entries("subgoal", settings["subgoal"], spaces))
        segments = min(size, -(-steps // horizon)) * Segments.bytes_each(spaces, horizon, coordinates)
        return segments + ReplayBuffer.bytes_for(with_target(spaces, coordinates), min(size, steps))

    @staticmethod
    def network_bytes(settings: Settings, spaces: Spaces, features: int) -> int:
        widths, rows = [features + spaces.obs_size, *settings["hidden"]], settings["batch_size"]
        relabelling = settings["correction"] * 4 * CANDIDATES * settings["horizon"] * rows * sum(widths)
        return 6 * mlp_bytes(widths, rows) + relabelling
