"""What the settings ask of the mirrors. Importing wandb takes over a second, so this module does not."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterator

from ofenet_exp.runs.folder import Config

MODES = ("auto", "online", "offline", "disabled")
NO_LOGIN = "you are not logged in to wandb. Run `wandb login`, or set WANDB_API_KEY"
_OTHER_SPELLINGS = {"run": "online", "shared": "online", "dryrun": "offline"}


def requested_mode(config: Config) -> str:
    mode = config["wandb"]["mode"]
    if mode == "auto":
        mode = os.environ.get("WANDB_MODE") or mode
    return _OTHER_SPELLINGS.get(mode, mode)


def project_name(name: str) -> str:
    if not 0 < len(name) <= 128 or set(name) & set("/\\#?%:"):
        raise ValueError("wandb takes 1 to 128 characters, and none of / \\ # ? % :")
    return name


def tag_list(given: object) -> list[str]:
    """From a list, or from text with commas between the tags, as in WANDB_TAGS."""
    entries = given if isinstance(given, list | tuple) else str("" if given is None else given).split(",")
    if isinstance(given, dict) or not all(isinstance(entry, str | int | float) for entry in entries):
        raise ValueError("it should be a list of words, such as [final,paper]")
    tags = [tag for entry in entries if (tag := str(entry).strip())]
    if any(len(tag) > 64 for tag in tags):
        raise ValueError("wandb takes tags of up to 64 characters")
    return list(dict.fromkeys(tags))


def problems(config: Config) -> Iterator[str]:
    """The reasons why a launch could not be mirrored as it asks."""
    mode = requested_mode(config)
    source = "WANDB_MODE" if config["wandb"]["mode"] == "auto" else "wandb.mode"
    if mode not in MODES:
        yield f"{source}={mode}: it should be online, offline or disabled. Correct it, or unset it."
    if mode == "online" and not _is_logged_in():
        yield f"{source}=online: {NO_LOGIN}. Or use wandb.mode=offline now, and `ofenet sync` later."
    if config["tensorboard"] and not importlib.util.find_spec("tensorboard"):
        yield "tensorboard=true: TensorBoard is not installed. Run `pip install tensorboard`."


def _is_logged_in() -> bool:
    """Asked of wandb, which knows where keys are kept, in a process that takes its threads away again."""
    question = "import sys, wandb; sys.exit(not wandb.login(prompt=False, verify=False))"
    # The client raises on an empty tag, as after a last comma, which `tag_list` forgives.
    variables = {name: value for name, value in os.environ.items() if name != "WANDB_TAGS"}
    answer = subprocess.run(
        [sys.executable, "-P", "-c", question],
        env={**variables, "WANDB_MODE": "online", "WANDB_SILENT": "true"},  # or it asks whom to greet
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    return answer.returncode == 0
