"""Hydra composes each combination of groups once; the other overrides are then applied to copies."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ofenet_exp.errors import UsageError, suggest
from ofenet_exp.runs.identity import GROUPS
from ofenet_exp.sweep import tree
from ofenet_exp.sweep.flags import CONFIG_PATH, ConfigSource
from ofenet_exp.sweep.overrides import Axis, read_axes
from ofenet_exp.sweep.presets import apply_presets, preferred_choices
from ofenet_exp.sweep.tree import Tree


@dataclass(frozen=True)
class Draft:
    """One run's settings, not yet resolved or checked."""

    settings: Tree
    choices: dict[str, str]
    typed: list[str]
    strangers: list[str]  # typed without a plus, though no YAML file of this run has them
    study: dict[str, str] = field(default_factory=dict)  # the `arm` of an experiment, and its `name`
    globbed: frozenset[str] = frozenset()  # the groups whose choice came from a pattern


class Composer:
    """Problems are gathered in `problems`, so that a user sees them all at once."""

    def __init__(self, source: ConfigSource) -> None:
        version.setbase("1.3")
        setup_globals()
        search_path = create_config_search_path(str(source.path))
        if source.path != CONFIG_PATH:
            search_path.prepend("built-in", f"file://{CONFIG_PATH}", SearchPathQuery(provider="schema"))
        # A user's file wins over ours, so that a choice that a later release adds cannot displace it.
        if source.extra and source.extra != source.path:
            search_path.prepend("command-line", f"file://{source.extra}", SearchPathQuery(provider="main"))
        self._loader, self._name = ConfigLoaderImpl(search_path), source.name
        self.problems: list[str] = []
        self.options = functools.cache(self._options)
        self._load = functools.cache(self._load_from_files)
        self.compose: Callable[[tuple[str, ...]], tuple[Tree, dict[str, str]]] = functools.cache(
            self._compose
        )
        self.keys_of_any_choice = functools.cache(self._keys_of_any_choice)

    def _options(self, key: str) -> list[str]:
        return [] if "." in key else self._loader.get_group_options(key.partition("@")[0])

    def _compose(self, selections: tuple[str, ...]) -> tuple[Tree, dict[str, str]]:
        settings, choices = copy.deepcopy(self._load(selections))
        if not isinstance(settings.get("env"), dict):
            return settings, choices
        apply_presets(
            settings,
            choices,
            self.options("env"),
            lambda task: self._load((f"env='{task}'",))[0]["env"]["preset"],
        )
        if preferred := preferred_choices(settings["env"]["preset"], choices):
            chosen = self._loader.compute_defaults_list(self._name, list(selections), RunMode.RUN).overrides
            if added := [
                f"{group}='{name}'"
                for group, name in preferred.items()
                if group not in chosen.override_choices
            ]:
                return self.compose((*selections, *added))
        return settings, choices

    def _load_from_files(self, selections: tuple[str, ...]) -> tuple[Tree, dict[str, str]]:
        try:
            config = self._loader.load_configuration(
                self._name, list(selections), RunMode.RUN, from_shell=False
            )
        except (
            HydraException,
            OmegaConfBaseException,
            yaml.YAMLError,
            ValueError,
            OSError,
            RecursionError,
        ) as error:
            cause = " ".join(f"{error} {error.__cause__ or ''}".partition("Config search path")[0].split())
            raise UsageError(f"Cannot compose {' '.join(selections) or self._name}: {cause}") from None
        choices = config.hydra.runtime.choices
        settings: Any = OmegaConf.to_container(config)
        # An experiment lands here if `# @package _global_` is missing, or hidden by a BOM or a line above it.
        if isinstance(settings.get("experiment"), dict):
            for key, value in settings.pop("experiment").items():
                tree.assign(settings, key, value)
        # Hydra's own way to give an experiment its axes
        if axes := settings.pop("hydra")["sweeper"].get("params"):
            if settings.get("study"):
                raise UsageError(f"{' '.join(selections)} has both study and hydra.sweeper.params. Keep one.")
            settings["study"] = {"overrides": [f"{key}={value}" for key, value in axes.items()]}
        if isinstance(settings.get("env"), dict) and not isinstance(settings["env"].get("preset"), dict):
            raise UsageError(
                f"{' '.join(selections)}: env.preset holds no keys. Indent some under it, or delete it."
            )
        return settings, {group: choices[group] for group in GROUPS if choices.get(group)}

    def _keys_of_any_choice(self, group: str) -> set[str]:
        keys: set[str] = set()
        for option in self.options(group):
            with contextlib.suppress(UsageError):  # a broken file matters only to those who choose it
                keys.update(self._load((f"{group}={option}",))[0].get(group, ()))
        return keys - {"_preset_"}

    def axes(self, overrides: list[str]) -> list[Axis]:
        """Unknown choices are reported and left out, so that the rest can still be checked."""
        axes = read_axes(overrides, self._loader, self.problems)
        for axis in axes:
            if (options := self.options(axis.key)) and not axis.deletes:
                for value in [value for value in axis.values if value not in options]:
                    self.problems.append(
                        f"{axis.key}={value}: there is no such choice.{suggest(str(value), options)} "
                        f"The choices are {', '.join(options)}."
                    )
                    axis.values.remove(value)
        return [axis for axis in axes if axis.values]

    def selection(self, axis: Axis, value: Any) -> str:
        if axis.deletes:
            return f"~{axis.key}"
        # `+experiment=x` is a habit of Hydra's users, and means the same as without the plus.
        in_defaults = axis.key in (*GROUPS, "launcher", "experiment")
        return f"{'+' if axis.adds and not in_defaults else ''}{axis.key}='{value}'"

    def drafts(self, axes: list[Axis]) -> Iterator[Draft]:
        for values in itertools.product(*(axis.values for axis in axes)):
            try:
                yield self._draft(list(zip(axes, values, strict=True)))
            except UsageError as error:
                self.problems += error.problems

    def _draft(self, point: list[tuple[Axis, Any]]) -> Draft:
        selections = tuple(self.selection(axis, value) for axis, value in point if self.options(axis.key))
        composed, choices = self.compose(selections)
        settings = copy.deepcopy({k: v for k, v in composed.items() if k != "study"})
        draft = Draft(
            settings, choices, [], [], globbed=frozenset(axis.key for axis, _ in point if axis.globs)
        )
        swept = 0
        for axis, value in point:
            if self.options(axis.key):
                continue
            try:
                if axis.deletes:
                    tree.delete(draft.settings, axis.key)
                    continue
                container = axis.key.rpartition(".")[0]
                if tree.has(draft.settings, container) and tree.source_of(
                    tree.lookup(draft.settings, container)
                ):
                    tree.assign(
                        draft.settings, container, tree.lookup(tree.resolve(draft.settings), container)
                    )
                tree.assign(draft.settings, axis.key, value)
            except UsageError as error:
                self.problems += error.problems
                continue
            # What is swept comes first, so that it survives in a label that is cut short.
            draft.typed.insert(swept if axis.sweeps else len(draft.typed), axis.key)
            swept += axis.sweeps
            if not axis.adds and not tree.has(composed, axis.key):
                draft.strangers.append(axis.key)
        return draft
