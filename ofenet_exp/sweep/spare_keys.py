"""Keys that no constructor reads: an environment's presets, and what users add at the top level."""

from typing import Any

from ofenet_exp.runs.folder import Config
from ofenet_exp.sweep import tree
from ofenet_exp.sweep.compose import Draft
from ofenet_exp.sweep.presets import base_preset
from ofenet_exp.sweep.schema import TopLevel
from ofenet_exp.sweep.sections import SECTIONS, SectionChecker
from ofenet_exp.sweep.signatures import signature_of


def _is_referred_to(key: str, draft: Draft) -> bool:
    return any(f"${{{key}{end}" in repr(draft.settings) for end in "}.")


def take_preset(settings: tree.Tree, run: SectionChecker) -> dict[str, Any]:
    """A preset has acted once the interpolations are resolved, and is not stored."""
    preset = settings["env"].pop("preset", {})
    for key, value in preset.items():
        if key not in base_preset() and not _is_referred_to(f"env.preset.{key}", run.draft):
            run.refuse_unknown(f"env.preset.{key}", value, base_preset())
        elif key in ("tuned_as", "extractor", "optim") and f"env.preset.{key}" in run.draft.typed:
            run.refuse(f"env.preset.{key}", value, "it acts only in a file. Type env=, extractor= or optim=.")
    return preset


def check_top_level(settings: tree.Tree, run: SectionChecker) -> Config:
    """An extra key stays if it was typed with a plus, as in `+trial=2`, or if another refers to it."""
    signature, draft = signature_of(TopLevel), run.draft
    values = {key: value for key, value in settings.items() if key not in SECTIONS}
    added = {}
    for key in [key for key in values if key not in (*signature.types, "format", "origin")]:
        typed = [name for name in draft.typed if name.partition(".")[0] == key]
        if strangers := [name for name in typed if name in draft.strangers and name != key]:
            del values[key]
            for name in strangers:
                run.refuse_unknown(name, tree.lookup(settings, name), ())
        elif key not in draft.strangers and (typed or _is_referred_to(key, draft)):
            added[key] = values.pop(key)
    return {**run.check("", values, signature), **added}
