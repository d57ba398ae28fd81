"""The arms that a sweep's folder holds, and which of them a requested run belongs to."""

import contextlib
import itertools
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config.classes import inherited_values, section_signature, stored_names
from ofenet_exp.runs.code_versions import CLASS_GROUPS, own_classes
from ofenet_exp.runs.folder import Config, Run
from ofenet_exp.runs.identity import GROUPS, arm_hash, arm_label, arm_settings, show
from ofenet_exp.runs.integrity import hash_in
from ofenet_exp.runs.older_runs import with_added

Differences = dict[str, tuple[Any, Any]]  # by key, the stored value and the requested one
ABSENT = "not given"
_NAMED = 5
# Formats 1 and 2 do not say which groups were typed. These may not have been.
_FIRST_DEFAULTS = {"env": "pendulum", "agent": "redq", "extractor": "ofenet", "optim": "adam"}


def _how_original(folder: Path) -> tuple[bool, bool, int]:
    """A backup beside an arm has its settings too, but not the name that its runs recorded."""
    recorded = (run.recorded_status().get("owner", {}).get("arm") for run in map(Run, folder.glob("seed*")))
    return next(recorded, None) == folder.name, bool(hash_in(folder.name)), -len(folder.name)


def _sound_runs(folder: Path) -> Iterator[tuple[Run, Config]]:
    for run in map(Run, sorted(folder.glob("seed*"))):
        with contextlib.suppress(UsageError, KeyError, TypeError):
            if not (damage := run.damage(run.recorded_status())) or damage.mendable:
                yield run, run.config()


class StoredArms:
    def __init__(self, sweep: Path, requested: Iterable[Config]) -> None:
        self.sweep, self._paths = sweep, dict[str, str]()
        for config, group in itertools.product(requested, CLASS_GROUPS):
            path = config[group]["_target_"]
            self._paths[path] = self._paths[config["origin"].get("stored_names", {}).get(group, path)] = path
        self.configs: dict[str, Config] = {}  # by folder
        self._folders: dict[str, str] = {}  # by the hash of the settings
        guessed: dict[str, str] = {}
        for folder in sorted(sweep.glob("*/"), key=_how_original):
            runs = _sound_runs(folder)
            if not (first := next(runs, None)):
                guessed.setdefault(folder.name.rpartition("-")[2], folder.name)
                continue
            # A user's class may have gained a setting between two seeds.
            seeds = [first, *runs] if own_classes(first[1]) else [first]
            run, frozen = max(seeds, key=lambda seed: len(arm_settings(seed[1])))
            config = self.configs[folder.name] = self._with_present_classes(run.settings())
            self._folders[arm_hash(config)] = guessed[arm_hash(frozen)] = folder.name
            if self._is_requested(config):
                defaults = {group: section_signature(group, config[group]).defaults for group in CLASS_GROUPS}
                guessed[arm_hash(with_added(config, defaults))] = folder.name
        self._folders = guessed | self._folders

    def _is_requested(self, config: Config) -> bool:
        return all(config[group]["_target_"] in self._paths.values() for group in CLASS_GROUPS)

    def _with_present_classes(self, stored: Config) -> Config:
        config, names = dict(stored), stored["origin"].get("stored_names", {})
        for group in CLASS_GROUPS:
            path = stored[group]["_target_"]
            present = self._paths.get(names.get(group, path)) or self._paths.get(path, path)
            config[group] = {**stored[group], "_target_": present}
        if not self._is_requested(config):
            return stored
        config["origin"] = stored["origin"] | {"stored_names": stored_names(config)}
        return with_added(config, inherited_values(config))

    def folder_of(self, config: Config) -> str | None:
        """Also where the arm lacks a setting that stands at its default, for which the user has to vouch."""
        return self._folders.get(arm_hash(config))

    def notes_on_new(self, new: Iterable[Config], requested: set[str]) -> list[str]:
        """For new arms that were typed like a stored one. `requested` has the folders of this launch."""
        by_typed: dict[str, list[str]] = {}
        for folder, stored in self.configs.items():
            if folder not in requested:
                by_typed.setdefault(_typed(stored), []).append(folder)
        found: dict[str, list[str]] = {}
        for config in new if by_typed else ():
            for folder in by_typed.get(_typed(config), ()):
                if _chosen_alike(self.configs[folder], config):
                    found.setdefault(describe(differences(self.configs[folder], config)), []).append(folder)
        return [
            f"This command now makes a new arm, since {changes}. To continue the stored one: ofenet relaunch "
            + shlex.quote(str(self.sweep / folders[0]))
            + f" (and likewise {len(folders) - 1} more, which `ofenet status` lists)" * (len(folders) > 1)
            for changes, folders in found.items()
        ]


def _typed(config: Config, without: Iterable[str] = ("extractor", "optim")) -> str:
    """Those two groups may have another default by now, which takes other keys."""
    label, skipped = arm_label(config), tuple(f"{group}." for group in without)
    return repr(
        sorted((k, show(v)) for k, v in label.items() if k not in GROUPS and not k.startswith(skipped))
    )


def _chosen_alike(stored: Config, config: Config) -> bool:
    """A group that was not typed either time may have another default."""
    before, now = stored["origin"], config["origin"]
    usual = [group for group in GROUPS if before["choices"].get(group) == _FIRST_DEFAULTS[group]]
    untyped = set(before.get("untyped", usual)) & set(now.get("untyped", ()))
    changed = {group for group in GROUPS if before["choices"].get(group) != now["choices"].get(group)}
    return changed <= untyped and _typed(stored, changed) == _typed(config, changed)


def differences(stored: Config, config: Config) -> Differences:
    """Another choice of a group stands for all that follows from it."""
    before, now = (each["origin"]["choices"] for each in (stored, config))
    if before != now and arm_hash(stored) != arm_hash(config):
        return differences_between(before, now)
    return differences_between(arm_settings(stored), arm_settings(config))


def differences_between(before: Mapping[str, Any], now: Mapping[str, Any]) -> Differences:
    pairs = {key: (before.get(key, ABSENT), now.get(key, ABSENT)) for key in {**before, **now}}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def describe(found: Differences) -> str:
    changes = [f"{key} was {show(before)} and is now {show(now)}" for key, (before, now) in found.items()]
    return "; ".join(changes[:_NAMED]) + f"; and {len(changes) - _NAMED} more" * (len(changes) > _NAMED)
