"""Values that depend on both the agent and the task.

In an agent's file, a key may hold `{_default_: 0.99, pendulum: 0.98}`. Under `_preset_`, such keys fill
`env.preset`: a value for the task by name wins over that task's own file, and the file over the default.
"""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import yaml

from ofenet_exp.errors import UsageError, suggest
from ofenet_exp.sweep.flags import CONFIG_PATH
from ofenet_exp.sweep.tree import Tree

_DEFAULT, _PRESET = "_default_", "_preset_"


@functools.cache
def base_preset() -> dict[str, Any]:
    return yaml.safe_load((CONFIG_PATH / "preset.yaml").read_bytes())


def apply_presets(
    settings: Tree, choices: dict[str, str], tasks: Sequence[str], preset_of: Callable[[str], Tree]
) -> None:
    """`preset_of` gives a task's preset before an experiment, or a file that builds on it, changed it."""
    env, agent = settings["env"], settings.get("agent")
    agent, written = agent if isinstance(agent, dict) else {}, env["preset"]
    task = written.get("tuned_as") or choices.get("env", _DEFAULT)
    if written.get("tuned_as") and task not in tasks:
        raise UsageError(
            f"env.preset.tuned_as={task}: name a choice of env, or null.{suggest(str(task), tasks)}"
        )

    def by_task(key: str, value: Any) -> dict[str, Any]:
        values = value if isinstance(value, dict) else {_DEFAULT: value}
        if unknown := [str(name) for name in values if name not in (_DEFAULT, *tasks)]:
            raise UsageError(
                f"agent={choices.get('agent')}: its {key} has a value for {unknown[0]}, which is no "
                f"choice of env.{suggest(unknown[0], [_DEFAULT, *tasks])} Correct it in the agent's file."
            )
        return values

    own = agent.pop(_PRESET, None) or {}
    if not isinstance(own, dict):
        raise UsageError(
            f"agent={choices.get('agent')}: its {_PRESET} should hold keys. Indent some under it."
        )
    preset = env["preset"] = copy.deepcopy(base_preset()) | written
    for key, value in own.items():
        values = by_task(f"{_PRESET}.{key}", value)
        if task in values and task in tasks and written.get(key) == preset_of(task).get(key):
            preset[key] = values[task]
        elif _DEFAULT in values and key not in written:
            preset[key] = values[_DEFAULT]
    for key, value in agent.items():
        if isinstance(value, dict) and _DEFAULT in value:
            agent[key] = by_task(key, value).get(task, value[_DEFAULT])


def preferred_choices(preset: Tree, choices: dict[str, str]) -> dict[str, str]:
    """For the groups that stand at the usual choice, the one that the agent or the task would rather have."""
    usual = base_preset()
    return {
        group: preset[group]
        for group in ("extractor", "optim")
        if choices.get(group) == usual[group] != preset[group]
    }
