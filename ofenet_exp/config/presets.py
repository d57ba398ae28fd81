"""Values by task, `_default_` and `_preset_`, as docs/defaults.md gives their rule."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import yaml

from ofenet_exp.basics.errors import UsageError, suggest
from ofenet_exp.config.dotted_keys import Tree
from ofenet_exp.config.source import CONFIG_PATH
from ofenet_exp.runs.identity import BY_TASK

_DEFAULT, _PRESET = "_default_", "_preset_"
_RISING_PRECEDENCE = ("env", "train", "wandb", "launcher", "optim", "extractor", "agent")


@functools.cache
def base_preset() -> dict[str, Any]:
    return yaml.safe_load((CONFIG_PATH / "preset.yaml").read_bytes())


def apply_presets(
    settings: Tree, choices: dict[str, str], tasks: Sequence[str], preset_of: Callable[[str], Tree]
) -> dict[str, Any]:
    """`preset_of` gives a task's preset before an experiment, or a file that builds on it, changed it.

    Returns what the keys that it sets for this task would be on any other.
    """
    written = settings["env"]["preset"]
    task = written.get("tuned_as") or choices.get("env", _DEFAULT)
    if written.get("tuned_as") and task not in tasks:
        raise UsageError(
            f"env.preset.tuned_as={task}: name a choice of env, or null.{suggest(str(task), tasks)}"
        )

    def by_task(where: str, key: str, value: Any) -> dict[str, Any]:
        values = value if isinstance(value, dict) else {_DEFAULT: value}
        if unknown := [str(name) for name in values if name not in (_DEFAULT, *tasks)]:
            raise UsageError(
                f"{where}: its {key} has a value for {unknown[0]}, which is no choice of env."
                f"{suggest(unknown[0], [_DEFAULT, *tasks])} Correct it in the file."
            )
        return values

    defaults, for_this_task, general = {}, {}, {}
    for name in (name for name in _RISING_PRECEDENCE if isinstance(settings.get(name), dict)):
        section, where = settings[name], f"{name}={choices[name]}" if name in choices else name
        if not isinstance(own := section.pop(_PRESET, None) or {}, dict):
            raise UsageError(f"{where}: its {_PRESET} should hold keys. Indent some under it.")
        for key, value in own.items():
            values = by_task(where, f"{_PRESET}.{key}", value)
            if task in values and task in tasks and written.get(key) == preset_of(task).get(key):
                for_this_task[key] = values[task]
            if _DEFAULT in values:
                defaults[key] = values[_DEFAULT]
        for key, value in section.items():
            if isinstance(value, dict) and _DEFAULT in value:
                general[f"{name}.{key}"] = value[_DEFAULT]
                section[key] = by_task(where, key, value).get(task, value[_DEFAULT])
    settings["env"]["preset"] = copy.deepcopy(base_preset()) | defaults | written | for_this_task
    preset = dict.fromkeys(written | for_this_task, BY_TASK) | base_preset() | defaults
    return general | {f"env.preset.{key}": value for key, value in preset.items()}


def preferred_choices(preset: Tree, choices: dict[str, str]) -> dict[str, str]:
    """For the groups that stand at the usual choice, the one that the preset would rather have."""
    usual = base_preset()
    groups = [group for group in ("extractor", "optim") if choices.get(group) == usual[group]]
    return {group: preset[group] for group in groups if preset[group] != usual[group]}
