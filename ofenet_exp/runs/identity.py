"""Which settings make a run the run that it is, and the folder name that follows from them."""

import functools
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from ofenet_exp.runs.older_runs import older_values

GROUPS = ("env", "agent", "extractor", "optim")
# How, where and for how long a run is trained; `origin` records the command that asked for it.
_NOT_IDENTITY = re.compile(
    r"(seed|root|name|device|threads|backend|deterministic|dry_run|rerun|edits|train\.steps|train\.checkpoint_every"
    r"|env\.name|(agent|extractor)\.pretrained\.path|agent\.prior_data\.(path|transitions)"
    r"|(launcher|wandb|tensorboard|origin)(\..*)?)"
)
_is_no_identity = functools.cache(_NOT_IDENTITY.fullmatch)
_as_typed = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
_LABEL_LENGTH = 100
BY_TASK = "by task"


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def arm_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that all seeds of an arm share, under dotted keys, with classes by their stored names."""
    settings = {key: value for key, value in flatten(config).items() if not _is_no_identity(key)}
    renamed = config.get("origin", {}).get("stored_names", {})
    return settings | {f"{group}._target_": name for group, name in renamed.items()}


def arm_hash(config: Mapping[str, Any]) -> str:
    return settings_hash(arm_settings(config))


def settings_hash(settings: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]


def is_task_setting(key: str) -> bool:
    """Two of its keys say how a method collects its data: methods differ in them on one task."""
    return key.startswith("env.") and key not in ("env.num_envs", "env.train_wrappers")


def task_settings(config: Mapping[str, Any]) -> dict[str, str]:
    """Without those that leave the simulator as it is."""
    plain = flatten(older_values("env"), "env.").items()
    own = arm_settings({"env": config["env"]})
    settings = {k: show(v) for k, v in own.items() if is_task_setting(k) and (k, v) not in plain}
    return settings | ({"env.name": name} if (name := config["env"].get("name")) else {})


def arm_label(config: Mapping[str, Any], settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What the user chose: each group's choice, the settings that were typed, and an experiment's arm."""
    origin, settings = config.get("origin", {}), settings or arm_settings(config)
    typed = [key for name in origin.get("typed", ()) for key in settings if f"{key}.".startswith(f"{name}.")]
    return {
        **origin.get("choices", {}),
        **{key: settings[key] for key in typed},
        **flatten(origin.get("study", {}), "study."),
    }


def recipe(config: Mapping[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """The arm's settings, with each value that the task decides as it would be on any other task."""
    if "general" in (origin := config.get("origin", {})):
        return settings | origin["general"]
    # Formats 1 and 2 tell only what was typed.
    return dict.fromkeys(settings, BY_TASK) | arm_label(config, settings)


def show(value: Any) -> str:
    """A value as it would be typed in an override."""
    return value if isinstance(value, str) else _as_typed(value)


def arm_folder_name(config: Mapping[str, Any]) -> str:
    words = [
        show(value) if key in GROUPS else f"{key.rpartition('.')[2]}={show(value).strip('[]')}"
        for key, value in arm_label(config).items()
        if (key, value) != ("optim", "adam") and not key.startswith("study.")
    ]
    # Only these characters are safe in a path, in a shell and in SLURM's log pattern.
    label = re.sub(r"[^A-Za-z0-9_.=-]+", "_", "-".join(words))[:_LABEL_LENGTH].lstrip(".-")
    return f"{label}-{arm_hash(config)}"
