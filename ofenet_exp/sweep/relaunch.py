"""Launching one method of a sweep again, from the settings that its runs froze."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config.overrides import as_typed
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.config.stored import read_stored_request
from ofenet_exp.launchers.plan import Plan
from ofenet_exp.report.inputs.choice import choose, name_sweep, settings_by_run
from ofenet_exp.runs import user_modules
from ofenet_exp.runs.folder import Config, Run, find_runs
from ofenet_exp.runs.identity import arm_settings
from ofenet_exp.runs.search_record import Record, read_record
from ofenet_exp.sweep.launch import prepare, prepare_request
from ofenet_exp.sweep.search.continuity import OtherSearch
from ofenet_exp.sweep.search.driver import stored_command
from ofenet_exp.sweep.stored_arms import ABSENT


def prepare_again(source: ConfigSource, path: Path, words: Sequence[str]) -> tuple[Plan, Any]:
    """As `prepare`. Names, and settings that make an arm, choose runs; other settings are changed."""
    user_modules.watch()
    within = find_runs(path)
    if len(sweeps := sorted({run.sweep for run in within})) > 1:
        raise UsageError(f"{path} holds {len(sweeps)} sweeps. Give the folder of one, such as {sweeps[0]}.")
    changes = [
        word
        for word in words
        if "=" in word
        and (word.startswith("search.") or not arm_settings({word.lstrip("+").split("=")[0]: 0}))
    ]
    if (record := read_record(sweeps[0])) and record.roles(within):
        if len(changes) < len(words) or Path(os.path.abspath(path)) != sweeps[0]:
            raise UsageError(
                f"{sweeps[0]} is a search, which chooses its own runs. Give its folder, and no arm."
            )
        return _continue_search(source, sweeps[0], record, changes)
    configs = settings_by_run(find_runs(sweeps[0]))
    chosen = _choose(configs, within, [word for word in words if word not in changes])
    arms: dict[Path, dict[int, Config]] = defaultdict(dict)
    for run in chosen:
        arms[run.path.parent][run.seed] = configs[run]
    plan, launcher = prepare_request(read_stored_request(source, sweeps[0], [*arms.values()], changes))
    if stray := next((p.run for p in plan.runs if p.run.path.parent not in arms), None):
        raise UsageError(
            f"Today the stored settings lead to {stray.arm}, and not to the arm that was chosen. It is a "
            "copy, or a class or file that it names has changed. `ofenet launch` trains it as a new arm."
        )
    if folders := sorted({configs[run]["origin"].get("workdir", ".") for run in chosen} - {".", os.getcwd()}):
        plan.notes.append(
            f"It was launched from {folders[0]}. Your modules and files now come from this folder."
        )
    return plan, launcher


def _continue_search(
    source: ConfigSource, sweep: Path, record: Record, changes: list[str]
) -> tuple[Plan, Any]:
    """By its latest command, with the stored values typed for whatever has another default by now."""
    then, words, _ = stored_command(record)
    source = replace(source, name=then.name, extra=source.extra or then.extra)
    source = source if then.name == "config" else replace(source, path=then.path)
    words = [*words, f"root={as_typed(str(sweep.parent))}", f"name={as_typed(sweep.name)}"]
    words += ["rerun=none", "edits=ask", "dry_run=false", *changes]
    while True:
        try:
            return prepare(source, words, continued=record)
        except OtherSearch as other:
            values = other.stored_values.items()
            typed = [f"{key}={as_typed(value)}" for key, value in values if value != ABSENT]
            if set(typed) <= set(words):
                raise UsageError(
                    str(other).replace(
                        f"Continue it with `ofenet relaunch {sweep}`", "Put its files back as they were"
                    )
                ) from None
            words += typed


def _choose(configs: Mapping[Run, Config], within: Sequence[Run], selectors: Sequence[str]) -> list[Run]:
    """Those that every selector fits. Names are the whole sweep's, as its report has them."""
    named, labels = name_sweep(within[0].sweep, configs)
    if not (runs := {named[run]: run for run in within if run in named}):
        raise UsageError(
            f"No config.yaml of {within[0].arm} can be read. Repeat the command that launched it."
        )
    try:
        chosen = choose(list(runs), selectors, labels)
    except UsageError as error:
        raise UsageError(f"{error} A new setting makes a new arm, which `ofenet launch` adds.") from None
    if len(methods := dict.fromkeys(labels[trial.method] for trial in chosen)) > 1:
        raise UsageError(f"That leaves {len(methods)} arms. Name one of: {'; '.join(methods)}.")
    return [runs[trial] for trial in chosen]
