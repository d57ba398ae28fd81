"""Checks `agent.pretrained`, by loading its networks into an agent."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config.keys import KeyChecker
from ofenet_exp.envs.codec import Codec
from ofenet_exp.runs.folder import Config
from ofenet_exp.training.assemble import blueprint_of
from ofenet_exp.training.pretrained_agent import check_meaning, load_networks, read_networks

_TYPED_PRETRAINING = {"extractor.pretrain_steps", "env.preset.pretrain_steps"}


def skip_pretraining(config: Config, run: KeyChecker) -> None:
    """Unless it was typed: it would move the features under a policy that is not yet learning."""
    is_asked_for = run.draft.is_stored or _TYPED_PRETRAINING.intersection(run.draft.typed)
    if config.get("extractor", {}).get("pretrain_steps") and not is_asked_for:
        config["extractor"]["pretrain_steps"] = 0
        run.notes.append("With agent.pretrained, extractor.pretrain_steps is 0 unless you type it.")


def _without_bounds(spaces: dict[str, Any]) -> dict[str, Any]:
    is_box = "low" in (action := spaces.get("action", {}))
    return spaces | ({"action": np.shape(action["low"])} if is_box else {})


def link_networks(source: Any, config: Config, codec: Codec, run: KeyChecker) -> None:
    """A stored run has its own copy, or checks the source when it starts."""
    if run.draft.is_stored:
        config["agent"]["pretrained"] = source
        return
    try:
        networks = read_networks(path := Path(source).expanduser().resolve())
    except UsageError as error:
        raise UsageError(f"agent.pretrained={source}: {error}") from None
    agent, described = blueprint_of(config, codec.spaces, torch.device("cpu")).build(), networks.description
    if _without_bounds(described["spaces"]) != _without_bounds(codec.description):
        raise UsageError(
            f"agent.pretrained={source}: it was trained on {described['env']['id']}, with the spaces "
            f"{described['spaces']}, and here they are {codec.description}. Give a run with the same."
        )
    try:
        check_meaning(agent, config["extractor"], described)
        takes_all = load_networks(agent, networks)
    except UsageError as error:
        raise UsageError(
            f"agent.pretrained={source}: {error}. Use its kind of agent, its extractor "
            f"({described['extractor']['class'].rpartition('.')[2]}) and their sizes."
        ) from None
    if not takes_all:
        cause = "are not this agent's" if networks.rest else "are not in a policy file"
        run.lasting_notes.append(f"agent.pretrained gives only the policy, since its critics {cause}.")
    if described["spaces"].get("action") != codec.description.get("action"):
        run.lasting_notes.append(
            "agent.pretrained had other bounds, so its actions are scaled to this task's."
        )
    config["agent"]["pretrained"] = {"path": str(path), "digest": networks.digest}
