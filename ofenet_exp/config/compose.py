"""The YAML files. Hydra composes each combination of choices once."""

import contextlib
import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import hydra.version
import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config.dotted_keys import Tree
from ofenet_exp.config.presets import apply_presets, preferred_choices
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.config.yaml_files import SCHEME
from ofenet_exp.runs.identity import GROUPS, flatten

# The keys of Hydra's Optuna sweeper, below `hydra.sweeper`, and ours below `search`.
SWEEPER_KEYS = {"n_trials": "trials", "n_jobs": "batch", "direction": "direction", "sampler.seed": "seed"}
_BAD_FILE = (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError, OSError, RecursionError)


class Composed(NamedTuple):
    settings: Tree
    choices: dict[str, str]
    general: Mapping[str, Any] = {}  # by dotted key, the values that hold where the task has none of its own


class Composer:
    def __init__(self, source: ConfigSource) -> None:
        hydra.version.setbase("1.3")
        setup_globals()
        search_path = create_config_search_path(f"{SCHEME}://{source.path}")
        for folder in source.folders:
            if folder != source.path:
                first = source.folders.index(folder) < source.folders.index(source.path)
                search_path.prepend(
                    str(folder), f"{SCHEME}://{folder}", SearchPathQuery("main" if first else "schema")
                )
        self.loader, self._name = ConfigLoaderImpl(search_path), source.name
        self.options = functools.cache(self._options)
        self._load = functools.cache(self._load_from_files)
        self.compose: Callable[[tuple[str, ...]], Composed] = functools.cache(self._compose)
        self._chosen = functools.cache(self._chosen_groups)
        self.keys_of_any_choice = functools.cache(self._keys_of_any_choice)

    def _options(self, key: str) -> list[str]:
        return [] if "." in key else self.loader.get_group_options(key.partition("@")[0])

    def _compose(self, selections: tuple[str, ...]) -> Composed:
        settings, choices, _ = copy.deepcopy(self._load(selections))
        if not isinstance(settings.get("env"), dict):
            return Composed(settings, choices)
        general = apply_presets(settings, choices, self.options("env"), self._preset_of)
        preferred = preferred_choices(settings["env"]["preset"], choices)
        if free := [group for group in preferred if group not in self._chosen(selections)]:
            return self.compose((*selections, *(f"{group}='{preferred[group]}'" for group in free)))
        return Composed(settings, choices, general)

    def _chosen_groups(self, selections: tuple[str, ...]) -> set[str]:
        """Those that the command or an experiment has chosen."""
        defaults = self.loader.compute_defaults_list(self._name, list(selections), RunMode.RUN)
        return set(defaults.overrides.override_choices)

    def for_another_task(self, selections: tuple[str, ...], env_id: Any) -> tuple[str, ...]:
        """A typed id takes the general sizes, and not those of a small task that nobody chose."""
        env = self.compose(selections).settings.get("env")
        is_another = isinstance(env, dict) and env["preset"].get("small_task") and env.get("id") != env_id
        return (
            (*selections, "env=gym") if is_another and "env" not in self._chosen(selections) else selections
        )

    def _preset_of(self, task: str) -> Tree:
        return self._load((f"env='{task}'",))[0]["env"]["preset"]

    def _load_from_files(self, selections: tuple[str, ...]) -> Composed:
        try:
            config = self.loader.load_configuration(self._name, [*selections], RunMode.RUN, from_shell=False)
        except _BAD_FILE as error:
            cause = " ".join(f"{error} {error.__cause__ or ''}".partition("Config search path")[0].split())
            raise UsageError(f"Cannot compose {' '.join(selections) or self._name}: {cause}") from None
        choices = config.hydra.runtime.choices
        settings: Any = OmegaConf.to_container(config)
        # Hydra's own way to give an experiment its axes, and to search them
        sweeper = flatten((hydras := settings.pop("hydra"))["sweeper"])
        if search := {
            ours: sweeper[key] for key, ours in SWEEPER_KEYS.items() if sweeper.get(key) is not None
        }:
            settings["search"] = search | (settings.get("search") or {})
        if axes := hydras["sweeper"].get("params"):
            if settings.get("study"):
                raise UsageError(f"{' '.join(selections)} has both study and hydra.sweeper.params. Keep one.")
            settings["study"] = {"overrides": [f"{key}={value}" for key, value in axes.items()]}
        if isinstance(settings.get("env"), dict) and not isinstance(settings["env"].get("preset"), dict):
            raise UsageError(
                f"{' '.join(selections)}: env.preset holds no keys. Indent some under it, or delete it."
            )
        return Composed(settings, {group: choices[group] for group in GROUPS if choices.get(group)})

    def _keys_of_any_choice(self, group: str) -> set[str]:
        keys: set[str] = set()
        for option in self.options(group):
            with contextlib.suppress(UsageError):  # a broken file matters only to those who choose it
                keys.update(self._load((f"{group}={option}",))[0].get(group, ()))
        return keys - {"_preset_"}


def run_hydra(source: ConfigSource) -> None:
    """For the flags in `sys.argv` that only Hydra's own command line knows."""
    hydra.main(str(source.path), source.name, version_base="1.3")(lambda config: None)()
