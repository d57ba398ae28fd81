"""One name in two spellings. A report hints at it, and merges only what the user tells it to."""

import itertools
import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ofenet_exp.basics.errors import UsageError, suggest
from ofenet_exp.basics.text import JOINERS
from ofenet_exp.report.inputs.arms import ArmsFile
from ofenet_exp.report.inputs.benchmarks import benchmark_named
from ofenet_exp.report.inputs.references import Reference
from ofenet_exp.report.inputs.score_files import Results
from ofenet_exp.report.inputs.trials import Trial, clean_label

# A hyphen is a minus after an = or in an exponent, and a point between digits is decimal.
_SEPARATORS = re.compile(rf"[\s_{JOINERS}]|(?<![=\[,])(?<!\de)[-‐–—]|\.(?!\d)")
# What one paper writes and another leaves out: a package, a version and Atari's variant.
_TRIMMINGS = re.compile(r"^\S*[/:]|^dmc?[-_]|(NoFrameskip)?[-_ ]?v\d+$", re.IGNORECASE)


def _plain(name: str) -> str:
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())


def alike_spellings(trials: Sequence[Trial], references: Sequence[Reference]) -> Iterator[str]:
    methods: dict[str, dict[str, str]] = defaultdict(dict)  # each spelling's first place
    envs: dict[str, dict[str, str]] = defaultdict(dict)
    arms, ours = defaultdict(set), {trial.env for trial in trials if trial.folder}
    for trial in trials:
        place = trial.place(min(trial.returns, default=0))
        methods[_plain(trial.method)].setdefault(trial.method, place)
        envs[_plain(_TRIMMINGS.sub("", trial.env))].setdefault(trial.env, place)
        arms[trial.env].add(trial.method)
    for each in references:
        envs[_plain(_TRIMMINGS.sub("", each.env))].setdefault(each.env, each.place)
    for spellings in (spellings for spellings in methods.values() if len(spellings) > 1):
        names = " and ".join(f"{name} ({place})" for name, place in spellings.items())
        yield f"{names} look like one name, but are kept apart. If they are one, spell them alike."
    for spellings in envs.values():
        for pair in itertools.combinations(spellings, 2):
            kept, other = sorted(pair, key=lambda name: name not in ours)
            names = f"{kept} ({spellings[kept]}) and {other} ({spellings[other]})"
            merge = f"If they are one, merge them with --rename-env {shlex.join([other, kept])}"
            if _plain(kept) == _plain(other):
                yield f"{names} look like one name, but are kept apart. {merge}"
            elif other not in ours and arms[kept].isdisjoint(arms[other]):
                yield f"{names} are kept apart, since versions of a task may score differently. {merge}"


def rename_tasks(
    results: Results, arms_file: ArmsFile, typed: Mapping[str, str]
) -> tuple[Results, list[str]]:
    """Returns the renamed results, and a note on each merger. The `typed` names apply before the file's."""
    trials, references, notes = results
    known = list(dict.fromkeys([*(trial.env for trial in trials), *(each.env for each in references)]))
    typed = {clean_label(old): clean_label(new) for old, new in typed.items()}
    for old, new in typed.items():
        if old not in known or not new:
            raise UsageError(
                f"--rename-env {shlex.join([old, new])}: give a task's name and its new one."
                f"{suggest(old, known)} The tasks are {'; '.join(known)}."
            )
    names = {env: typed.get(env, env) for env in known}
    stale = [
        f"{arms_file.path} lists {old}, which names no task here.{suggest(old, known)}"
        for old, new in arms_file.envs.items()
        if not {old, new} & {*known, *names.values()}
    ]
    names = {env: arms_file.envs.get(name, name) for env, name in names.items()}
    merged = defaultdict(list)
    for old, new in names.items():
        merged[new].append(old)
    renamed = Results(
        [_on_task(trial, names[trial.env]) for trial in trials],
        [replace(each, env=names[each.env]) for each in references],
        notes + stale,
    )
    mergers = [(" and ".join(old), new) for new, old in merged.items() if len(old) > 1]
    return renamed, [f"As asked, {old} count as one task, {new}." for old, new in mergers]


def _on_task(trial: Trial, env: str) -> Trial:
    """A benchmark stays one under any name, and a benchmark's name makes a task one."""
    if env == trial.env:
        return trial
    return replace(trial, env=env, benchmark=trial.benchmark or benchmark_named(env))
