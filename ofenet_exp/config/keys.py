"""Whether each key exists and its value has the right type, and each value's one spelling."""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from ofenet_exp.basics.errors import suggest
from ofenet_exp.config import dotted_keys
from ofenet_exp.config.classes import BUILT, SECTIONS
from ofenet_exp.config.drafts import Draft
from ofenet_exp.config.presets import base_preset
from ofenet_exp.config.schema import TopLevel
from ofenet_exp.config.signatures import Signature, coerce, signature_of
from ofenet_exp.runs.folder import Config
from ofenet_exp.runs.identity import show


@dataclasses.dataclass
class KeyChecker:
    """Checks the keys of one run, and gathers what is wrong with it. `problems` is by dotted key."""

    draft: Draft
    keys_of_any_choice: Callable[[str], set[str]]
    problems: dict[str, str] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    lasting_notes: list[str] = dataclasses.field(default_factory=list)  # these bear on the run's score

    def refuse(self, key: str, value: Any, reason: str) -> None:
        self.problems[key] = f"{key}={show(value)}: {reason}"

    def refuse_unknown(self, key: str, value: Any, known: Iterable[str]) -> None:
        everywhere = [f"{name}.{k}" for name in SECTIONS for k in self._drafted(name) if f"{name}.{k}" != key]
        section, _, name = key.rpartition(".")
        namesakes = [other for other in everywhere if other.endswith(f".{name}") and other != key]
        prefix = f"{section}." if section else ""
        nearest = suggest(name, known).replace("mean ", f"mean {prefix}") or suggest(key, everywhere)
        hint = f" Did you mean {' or '.join(namesakes)}?" if namesakes else nearest
        hint += f" An argument of the task itself is env.kwargs.{name}." * (section == "env")
        self.refuse(key, value, f"there is no such key.{hint} `--cfg job` lists the keys.")

    def _drafted(self, name: str) -> list[str]:
        section = self.draft.settings.get(name)
        keys = section if isinstance(section, dict) else ()
        return [key for key in keys if f"{name}.{key}" not in self.draft.undeclared]

    def check(self, name: str, values: dict[str, Any], signature: Signature) -> dict[str, Any]:
        """The settings that apply, with defaults filled in. `name` is empty for the top level."""
        prefix, checked = f"{name}." if name else "", {}
        for key, value in values.items():
            if key in signature.types:
                continue
            declared = signature.takes_any_key and prefix + key not in self.draft.undeclared
            if key == "_target_" or declared:
                checked[key] = value
            elif name in BUILT and key in self.keys_of_any_choice(name):
                if (value is False or value is None) and prefix + key not in self.draft.typed:
                    continue  # a file's switch that is off asks for nothing
                choice = self.draft.choices.get(name)
                where = f"{name}={choice}" if choice else f"this {name}"
                self.notes.append(f"{prefix}{key} does not apply to {where}, and is ignored there.")
            else:
                others = self.keys_of_any_choice(name) if name in BUILT else (*SECTIONS, "study") * (not name)
                self.refuse_unknown(prefix + key, value, [*signature.types, *others])
        for key, annotation in signature.types.items():
            if values.get(key, "???") != "???":
                try:
                    checked[key] = coerce(values[key], annotation)
                except ValueError as reason:
                    if key in signature.defaults and values[key] is None is signature.defaults[key]:
                        checked[key] = None
                    else:
                        by_task = " Values by task need a _default_." * isinstance(values[key], dict)
                        self.refuse(prefix + key, values[key], f"{reason}.{by_task}")
            elif key in values or key in signature.required:
                self.problems[prefix + key] = f"{prefix}{key} has no value. Give one: {prefix}{key}=..."
            elif key in signature.defaults:
                checked[key] = copy.deepcopy(signature.defaults[key])
        return checked

    def echoes(self, key: str) -> bool:
        """Whether the key only follows one that has a problem, as `extractor.lr` follows `optim.lr`."""
        return dotted_keys.followed(self.draft.settings, key) in self.problems

    def root_problems(self) -> list[str]:
        return [problem for key, problem in self.problems.items() if not self.echoes(key)]

    def _is_referred_to(self, key: str) -> bool:
        return any(f"${{{key}{end}" in repr(self.draft.settings) for end in "}.")

    def check_preset(self, preset: dict[str, Any]) -> None:
        for name, value in preset.items():
            key = f"env.preset.{name}"
            if name not in base_preset() and not self._is_referred_to(key):
                self.refuse_unknown(key, value, base_preset())
            elif name in ("tuned_as", "extractor", "optim") and key in self.draft.typed:
                self.refuse(key, value, "it acts only in a file. Type env=, extractor= or optim=.")

    def check_top_level(self, settings: dotted_keys.Tree) -> Config:
        """An extra key stays if it was typed with a plus, as in `+trial=2`, or if another refers to it."""
        signature, draft = signature_of(TopLevel), self.draft
        values, added = {key: value for key, value in settings.items() if key not in SECTIONS}, {}
        for key in [key for key in values if key not in (*signature.types, "format", "origin")]:
            typed = [name for name in draft.typed if name.partition(".")[0] == key]
            if unknown := [name for name in typed if name in draft.undeclared and name != key]:
                del values[key]
                for name in unknown:
                    self.refuse_unknown(name, dotted_keys.lookup(settings, name), ())
            elif key not in draft.undeclared and (typed or self._is_referred_to(key)):
                added[key] = values.pop(key)
        return {**self.check("", values, signature), **added}
