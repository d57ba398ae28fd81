"""Values that depend on both the agent and the task.

In an agent's file, a key may hold `{_default_: 0.99, pendulum: 0.98}`. Under `_preset_`, such keys fill
`env.preset`: a value for the task by name wins over the task's own file, and that over the default.
"""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import yaml

from ofenet_exp.errors import UsageError, suggest
from ofenet_exp.sweep.flags import CONFIG_PATH
from ofenet_exp.sweep.tree import Tree

_DEFAULT, _PRESET = "_default_", "_preset_"


@functools.cache
def base_preset() -> dict[str, Any]:
    return yaml.safe_load((CONFIG_PATH / "preset.yaml").read_bytes())


def apply_presets(settings: Tree, choices: dict[str, str], tasks: Sequence[str]) -> None:
    env, agent, task = settings.get("env"), settings.get("agent"), choices.get("env")
    if not isinstance(env, dict):
        return
    agent = agent if isinstance(agent, dict) else {}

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
    env["preset"] = preset = copy.deepcopy(base_preset()) | (of_task := env["preset"])
    for key, value in own.items():
        values = by_task(f"{_PRESET}.{key}", value)
        if task in values:
            preset[key] = values[task]
        elif _DEFAULT in values and key not in of_task:
            preset[key] = values[_DEFAULT]
    for key, value in agent.items():
        if isinstance(value, dict) and _DEFAULT in value:
            agent[key] = by_task(key, value).get(task or _DEFAULT, value[_DEFAULT])
