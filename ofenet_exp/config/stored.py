"""Builds a launch from stored runs' settings, for `ofenet relaunch`. No YAML file has a say."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config import dotted_keys
from ofenet_exp.config.checks import Checker
from ofenet_exp.config.classes import inherited_values
from ofenet_exp.config.compose import Composer
from ofenet_exp.config.drafts import Draft
from ofenet_exp.config.overrides import Axis, parse, with_known_choices
from ofenet_exp.config.request import Request
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.config.study import Study
from ofenet_exp.runs.folder import Config
from ofenet_exp.runs.older_runs import with_added

StoredArm = Mapping[int, Config]  # by seed
_HOW_ASKED = ("choices", "typed", "untyped", "general", "notes")


def read_stored_request(
    source: ConfigSource, sweep: Path, arms: Sequence[StoredArm], words: list[str]
) -> Request:
    """`words` set only what is no part of an arm. Without `seed`, each arm has the seeds that it had."""
    composer, runs = Composer(source), []
    problems: list[str] = []
    axes = with_known_choices(parse(words, composer, problems).values(), composer, problems)
    problems += [f"{axis.text}: give one value." for axis in axes if axis.sweeps and axis.key != "seed"]
    problems += [
        f"{axis.text}: a relaunch keeps its folder and its names. Leave {axis.key} out."
        for axis in axes
        if axis.key.partition(".")[0] in ("root", "name", "env", "origin")
    ]
    if problems:
        raise UsageError(*problems)
    seeds, checker = next((axis.values for axis in axes if axis.key == "seed"), None), Checker(composer)
    for arm in arms:
        longest = max(arm.values(), key=lambda config: config["train"]["steps"])
        for seed in seeds or arm:
            stored = arm.get(seed, longest) if isinstance(seed, int) else longest
            place = {"root": str(sweep.parent), "name": sweep.name, "seed": seed}
            checked = checker.check(_draft(stored | place, axes, composer))
            # What was chosen and typed at first is what names the arm.
            origin = checked.config["origin"]
            del origin["untyped"], origin["general"]
            origin |= {key: value for key, value in stored["origin"].items() if key in _HOW_ASKED}
            runs.append(checked)
    return Request(runs, Study(), checker.notes, [])


def _draft(stored: Config, axes: Sequence[Axis], composer: Composer) -> Draft:
    settings = copy.deepcopy(with_added(stored, inherited_values(stored)))
    origin = settings.pop("origin")
    if source := settings["extractor"].get("pretrained"):
        settings["extractor"]["pretrained"] = source["path"]
    choices, study = dict(origin["choices"]), origin.get("study", {})
    draft = Draft(settings, choices, study, frozenset(), list(settings), is_stored=True)
    for axis in sorted((axis for axis in axes if axis.key != "seed"), key=lambda axis: not axis.chooses):
        if axis.chooses:
            chosen = composer.compose((axis.selection(axis.values[0]),))[0]
            settings[axis.key] = copy.deepcopy(chosen[axis.key])
        else:
            dotted_keys.override(settings, axis.key, axis.values[0])
    return draft
