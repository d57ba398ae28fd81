"""The parts that an agent's settings name, such as `agent.critic`, and their options."""

import functools
import json
from typing import Any

import torch

from ofenet_exp.basics.errors import described, suggest
from ofenet_exp.config.classes import section_signature
from ofenet_exp.config.keys import KeyChecker
from ofenet_exp.config.signatures import signature_of
from ofenet_exp.nets.choices import NETWORKS, Choices, PartName, build_network
from ofenet_exp.runs.folder import Config

_ROWS, _INPUTS, _OUTPUTS = 5, 7, 2  # of a trial


def check_parts(agent: Any, section: Config, run: KeyChecker) -> bool:
    """Whether they are all sound. Each part's options get their defaults, so that a run freezes them."""
    before = len(run.problems)
    for key, choices in agent.parts.items():
        if key not in section or section_signature("agent", section).types.get(key, PartName) != PartName:
            continue
        word = section[key].lower()
        name = section[key] = word if word in choices.built_in else section[key]
        try:
            signature = signature_of(_found(name, choices), choices.supplied)
        except ValueError as reason:
            run.refuse(f"agent.{key}", name, str(reason))
            continue
        given, place = dict(section.pop(f"{key}_options", None) or {}), f"agent.{key}_options"
        others = {k for part in choices.built_in.values() for k in signature_of(part, choices.supplied).types}
        for option in others & given.keys() - signature.types.keys():
            del given[option]
            if f"{place}.{option}" in run.draft.typed:
                run.notes.append(f"{place}.{option} does not apply to {name}, and is ignored there.")
        options = run.check(place, given, signature)
        section |= {f"{key}_options": options} if options else {}
        if choices is NETWORKS and name not in choices.built_in and len(run.problems) == before:
            hidden = (key == "critic" and section.get("critic_hidden")) or section.get("hidden", [8])
            if fault := _trial(name, json.dumps([options, hidden])):
                run.refuse(f"agent.{key}", name, fault)
    return len(run.problems) == before


def _found(name: str, choices: Choices) -> Any:
    remedy = f"Choose one of {', '.join(choices.built_in)}, or give module.Class."
    if name not in choices.built_in and "." not in name:
        raise ValueError(f"there is no such part.{suggest(name, choices.built_in)} {remedy}")
    try:
        found = choices.named(name)
    except Exception as error:
        raise ValueError(f"importing it raised {described(error)}. {remedy}") from None
    if name not in choices.built_in and not (isinstance(found, type) and issubclass(found, choices.base)):
        raise ValueError(f"it should be a subclass of {choices.base.__module__}.{choices.base.__name__}.")
    return found


@functools.cache
def _trial(name: str, options_and_widths: str) -> str | None:
    """What goes wrong when a user's network is built and given a batch."""
    (options, hidden), how = json.loads(options_and_widths), "It is built as cls(inputs, hidden, outputs)"
    try:
        with torch.random.fork_rng(devices=[]):
            shape = build_network(name, options, _INPUTS, hidden, _OUTPUTS)(torch.zeros(_ROWS, _INPUTS)).shape
    except Exception as error:
        return f"a trial raised {described(error)}. {how}, and called on [batch, inputs]."
    if shape != (_ROWS, _OUTPUTS):
        return f"it gave {list(shape)} for {_ROWS} rows and {_OUTPUTS} outputs. {how}."
    return None
