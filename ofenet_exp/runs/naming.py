"""Short names for arms and their tasks, from just the settings that tell them apart."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ofenet_exp.runs.identity import (
    BY_TASK,
    GROUPS,
    arm_label,
    arm_settings,
    is_task_setting,
    recipe,
    show,
    task_settings,
)

Key = TypeVar("Key", bound=Hashable)
# An argument goes by its own name, unless a setting of ours has that one.
_PREFIX = re.compile(
    r"^env\.(kwargs\.(?!(id|api|action_repeat|action_masks|wrappers|success|replace_limit|isolation|eval_kwargs)\b))?"
)
_FOLLOWS = "env.replace_limit"  # from the other settings, so a name needs it only where they are alike
_METHOD_GROUPS = tuple(group for group in GROUPS if group != "env")
# These say how a run is watched, and may suit each task.
_NO_RECIPE = ("train.eval_every", "train.eval_episodes", "train.log_every")


@dataclass(frozen=True)
class Arm:
    env: str
    label: Mapping[str, Any]  # the choices and the typed settings
    settings: Mapping[str, Any] = field(default_factory=dict)
    task: Mapping[str, str] = field(default_factory=dict)  # the settings that make its task
    recipe: Mapping[str, Any] = field(default_factory=dict)  # what has to agree across tasks

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Arm":
        settings = arm_settings(config)
        parts = arm_label(config, settings), settings, task_settings(config), recipe(config, settings)
        return cls(config["env"]["id"], *parts)

    def merged_with(self, other: "Arm") -> "Arm":
        """Seeds of one arm may have been typed differently, or named later."""
        parts = ({**getattr(other, part), **getattr(self, part)} for part in ("label", "settings", "task"))
        label, settings, task = parts
        return Arm(self.env, label, settings, task, min(self.recipe, other.recipe, key=_vagueness))


def _vagueness(values: Mapping[str, Any]) -> int:
    return sum(value == BY_TASK for value in values.values())


def natural_order(name: str) -> list[tuple[float, str]]:
    """Sorts utd=5 before utd=20."""
    pieces = re.findall(r"(\d+(?:\.\d+)?(?:e-?\d+)?)|(\D+)", name)
    return [(float(number or "inf"), word) for number, word in pieces]


def name_tasks(arms: Mapping[Key, Arm]) -> dict[Key, str]:
    """`env.name` or else the id, and then whatever sets the task apart from the others of that name."""
    namesakes: dict[str, dict[Key, Mapping[str, str]]] = defaultdict(dict)
    for key, arm in arms.items():
        settings = {name: value for name, value in arm.task.items() if name != "env.name"}
        namesakes[arm.task.get("env.name", arm.env)][key] = {**settings, "env.id": arm.env}
    names = {}
    for title, tasks in namesakes.items():
        settings_given = sorted({name for task in tasks.values() for name in task})
        differing = [name for name in settings_given if len({task.get(name) for task in tasks.values()}) > 1]
        told = {tuple(task.get(name) for name in differing if name != _FOLLOWS) for task in tasks.values()}
        if len(told) == len({tuple(map(task.get, differing)) for task in tasks.values()}):
            differing = [name for name in differing if name != _FOLLOWS]
        for key, task in tasks.items():
            words = (f"{_PREFIX.sub('', name)}={task[name]}" for name in differing if name in task)
            names[key] = " ".join([title, *words])
    return {key: names[key] for key in arms}


def _of_the_method(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in settings.items()
        if not (is_task_setting(key) or key.startswith("study."))
    }


def name_arms(arms: Mapping[Key, Arm]) -> dict[Key, str]:
    """An experiment's name for the arm and the settings that differ under it, or else just the settings."""
    titled: dict[str | None, dict[Key, Arm]] = defaultdict(dict)
    for (key, arm), task in zip(arms.items(), name_tasks(arms).values(), strict=True):
        titled[arm.label.get("study.name")][key] = Arm(
            task, _of_the_method(arm.label), _of_the_method(arm.settings), recipe=arm.recipe
        )
    everyone = {key: arm for members in titled.values() for key, arm in members.items()}
    names = _by_settings(everyone, ["agent", "extractor"]) if None in titled else {}
    for title, members in titled.items():
        if title is not None:
            names |= {key: f"{title} {rest}".strip() for key, rest in _by_settings(members, []).items()}
    return {key: names[key] or "default" for key in arms}


def _by_settings(arms: Mapping[Key, Arm], if_alike: list[str]) -> dict[Key, str]:
    """Names such as `extractor=ofenet extractor.batch_norm=false`.

    Settings are compared within an environment, so a method keeps one name across environments that
    have their own sizes, unless its recipes differ. Two arms of one environment share a name only if no
    setting differs.
    """
    known = {key: {**arm.settings, **arm.label} for key, arm in arms.items()}
    values = {key: {name: show(value) for name, value in known[key].items()} for key in arms}

    def differs(setting: str, among: list[list[Key]]) -> bool:
        return any(
            len({values[key][setting] for key in keys if setting in values[key]}) > 1 for keys in among
        )

    def alike(settings: list[str]) -> list[list[Key]]:
        cells = defaultdict(list)
        for key, arm in arms.items():
            cells[arm.env, *map(values[key].get, settings)].append(key)
        return [keys for keys in cells.values() if len(keys) > 1]

    def across_tasks(settings: list[str]) -> list[list[Key]]:
        cells = defaultdict(list)
        for key in arms:
            cells[tuple(map(values[key].get, settings))].append(key)
        return [keys for keys in cells.values() if len({arms[key].env for key in keys}) > 1]

    def two_recipes(setting: str, keys: list[Key]) -> bool:
        """Whether the arms differ in it for another reason than their tasks."""
        having = [key for key in keys if setting in values[key]]
        return (
            differs(setting, [having])
            and len({show(arms[key].recipe.get(setting, known[key][setting])) for key in having}) > 1
        )

    same_env = alike([])
    typed = dict.fromkeys(name for arm in arms.values() for name in arm.label if name not in GROUPS)
    shown = [group for group in _METHOD_GROUPS if differs(group, [list(arms)])]
    shown += [setting for setting in typed if differs(setting, same_env)]
    # What is still alike differs by an edited YAML file, or by a key that only some arms have.
    unresolved = alike(shown)
    candidates = dict.fromkeys([*typed, "env", *(name for arm in values.values() for name in arm)])
    for setting in candidates:
        if any(len({values[key].get(setting) for key in keys}) > 1 for keys in unresolved):
            shown, unresolved = [*shown, setting], alike([*shown, setting])
    shown = shown or if_alike
    # Beside a typed size, the arms that kept each environment's own size are still one method.
    for setting in shown:
        untyped: dict[tuple, dict[str, list[Key]]] = defaultdict(lambda: defaultdict(list))
        for key, arm in arms.items():
            if setting in values[key] and setting not in arm.label:
                untyped[tuple(map(arm.label.get, _METHOD_GROUPS))][arm.env].append(key)
        for by_env in untyped.values():
            everywhere = [key for keys in by_env.values() for key in keys]
            by_task = differs(setting, [everywhere]) and not differs(setting, list(by_env.values()))
            for key in everywhere if by_task and not two_recipes(setting, everywhere) else ():
                values[key][setting] = "default"
    namesakes = across_tasks(shown)
    for setting in (name for name in candidates if name not in (*shown, "env", *_NO_RECIPE)):
        if any(two_recipes(setting, keys) for keys in namesakes):
            shown, namesakes = [*shown, setting], across_tasks([*shown, setting])
    return {
        key: " ".join(f"{name}={values[key][name]}" for name in shown if name in values[key]) for key in arms
    }
