"""Step 2, compose: for each point of the sweep, the chosen files with the other overrides set in a copy."""

import copy
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config import dotted_keys
from ofenet_exp.config.compose import Composer
from ofenet_exp.config.dotted_keys import Tree
from ofenet_exp.config.overrides import MAX_RUNS, Axis, parse, too_many_runs, with_known_choices
from ofenet_exp.config.study import Study, StudyArm

Point = list[tuple[Axis, Any]]  # one value of each axis
Arms = list[tuple[dict[str, str], list[Axis]]]  # each one's `Draft.study`, and its axes


@dataclass(frozen=True)
class Draft:
    """One run's settings, not yet resolved or checked."""

    settings: Tree
    choices: dict[str, str]
    study: dict[str, str]  # the `arm` of an experiment, and its `name`
    globbed: frozenset[str]  # the groups whose choice came from a pattern
    typed: list[str] = field(default_factory=list)
    undeclared: list[str] = field(default_factory=list)  # typed without a plus, but in no chosen file
    general: Mapping[str, Any] = field(default_factory=dict)  # as in `Composed`
    chosen: frozenset[str] = frozenset()  # the groups that were typed
    is_stored: bool = False  # whether these are a stored run's settings


def merge_axes(
    composer: Composer, typed: dict[str, Axis], multirun: bool, problems: list[str]
) -> tuple[Study, Arms]:
    """The axes of each of an experiment's arms. Without an experiment there is one arm."""
    edits = [axis for axis in typed.values() if axis.key.partition(".")[0] == "study"]
    study = _read_study(composer, with_known_choices(typed.values(), composer, problems), edits)
    shared, arms = parse(study.overrides, composer, problems), []
    for key, arm in study.arms.items() or [(None, StudyArm())]:
        merged = shared | parse(arm.overrides, composer, problems) | typed  # what is typed has the last word
        axes = [axis for axis in merged.values() if axis.key.partition(".")[0] != "study"]
        place = {name: value for name, value in (("arm", key), ("name", arm.name)) if value}
        arms.append((place, with_known_choices(axes, composer, problems)))
        problems += [
            f"{axis.text}: this is several values. Add -m to sweep over them, or write a list as [a,b]."
            for axis in axes
            if axis.sweeps and not multirun
        ]
    return study, arms


def compose_drafts(composer: Composer, arms: Arms, problems: list[str]) -> list[Draft]:
    """Seeds vary slowest, so that a sweep that is cut short has the first seeds of every arm."""
    problems += [
        f"{axis.text}: an interval has no fixed values. List them, use range(start,stop,step), or search "
        "it with search.trials=30."
        for _, axes in arms
        for axis in axes
        if axis.interval
    ]
    arms = [(place, [a for a in axes if not (a.interval or is_search_key(a.key))]) for place, axes in arms]
    if (count := sum(math.prod(len(axis.values) for axis in axes) for _, axes in arms)) > MAX_RUNS:
        raise UsageError(*problems, *too_many_runs(f"{count:,}").problems)
    by_seed = defaultdict(list)
    for place, axes in arms:
        for values in itertools.product(*(axis.values for axis in axes)):
            try:
                draft = draft_of(composer, list(zip(axes, values, strict=True)), place, problems)
                by_seed[str(draft.settings.get("seed"))].append(draft)
            except UsageError as error:
                problems += error.problems
    return [draft for drafts in by_seed.values() for draft in drafts]


def is_search_key(key: str) -> bool:
    return key.partition(".")[0] == "search"


def _read_study(composer: Composer, typed: list[Axis], edits: list[Axis]) -> Study:
    """An empty one when no experiment is chosen."""
    chosen = [axis for axis in typed if axis.key == "experiment"]
    if chosen and len(chosen[0].values) > 1:
        raise UsageError(f"{chosen[0].text}: a sweep is one experiment. Launch once for each.")
    study = Study.read(composer.compose(tuple(axis.selection(axis.values[0]) for axis in chosen))[0], edits)
    study.unname_overridden_arms(typed)
    return study


def draft_of(composer: Composer, point: Point, place: dict[str, str], problems: list[str]) -> Draft:
    selections = tuple(axis.selection(name) for axis, name in point if axis.chooses)
    for env_id in (value for axis, value in point if axis.key == "env.id" and not axis.deletes):
        selections = composer.for_another_task(selections, env_id)
    composed, choices, general = composer.compose(selections)
    settings = copy.deepcopy(
        {key: value for key, value in composed.items() if key not in ("study", "search")}
    )
    globbed, chosen = (
        frozenset(a.key for a, _ in point if getattr(a, kind)) for kind in ("globs", "chooses")
    )
    draft = Draft(settings, choices, place, globbed, general=general, chosen=chosen)
    swept = 0
    for axis, value in point:
        try:
            if axis.deletes and not axis.chooses:
                dotted_keys.delete(settings, axis.key)
            elif not axis.chooses:
                dotted_keys.override(settings, axis.key, value)
                # What is swept comes first, so that it survives in a label that is cut short.
                draft.typed.insert(swept if axis.sweeps else len(draft.typed), axis.key)
                swept += axis.sweeps
                if not axis.adds and not dotted_keys.has(composed, axis.key):
                    draft.undeclared.append(axis.key)
        except UsageError as error:
            problems += error.problems
    return draft
