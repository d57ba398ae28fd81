"""Which of a run's values its task decided. A report needs that to tell one method on two tasks from two."""

import contextlib
import copy
from typing import Any

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config import dotted_keys
from ofenet_exp.config.classes import section_signature
from ofenet_exp.config.drafts import Draft
from ofenet_exp.config.signatures import spelled
from ofenet_exp.runs.folder import Config
from ofenet_exp.runs.identity import BY_TASK, flatten


def general_values(draft: Draft, config: Config) -> dict[str, Any]:
    """What the same command would give on a task that has no values of its own, where that differs."""
    tree, typed = copy.deepcopy(draft.settings), [f"{key}." for key in draft.typed]
    of_the_task = flatten({key: tree["env"].get(key) for key in ("id", "name", "kwargs", "num_envs")}, "env.")
    with contextlib.suppress(UsageError):  # a user's resolver may need the task's own values
        for key, value in {**dict.fromkeys(of_the_task, BY_TASK), **draft.general}.items():
            if key.startswith("env.kwargs.") or not any(
                f"{key}.".startswith(t) or t.startswith(f"{key}.") for t in typed
            ):
                dotted_keys.assign(tree, key, value)
        tree = dotted_keys.resolve(tree)
    general = {"env.num_envs": tree["env"].get("num_envs")}
    for name in ("agent", "extractor", "optim", "train"):
        signature = section_signature(name, config[name])
        given = signature.defaults | tree[name]
        values = {key: spelled(given[key], kind) for key, kind in signature.types.items() if key in given}
        general |= flatten(values, f"{name}.")
    general["agent._target_"] = tree["agent"]["_target_"]
    actual = flatten(config)
    return {key: value for key, value in general.items() if actual.get(key, value) != value}
