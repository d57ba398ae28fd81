"""The runs that a user's words choose: by an arm's name or label, a task's name, settings or seeds."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ofenet_exp.basics.errors import UsageError, suggest
from ofenet_exp.report.inputs.arms import ARMS_FILE, ArmsFile, line_up, read_arms_file, selects
from ofenet_exp.report.inputs.run_folders import name_runs
from ofenet_exp.report.inputs.trials import Trial, clean_label
from ofenet_exp.runs.folder import Config, Run
from ofenet_exp.runs.identity import arm_hash
from ofenet_exp.runs.integrity import hash_in

_SEEDS = re.compile(r"(?:^| )seed=(\S*)")


def choose(trials: Sequence[Trial], words: Sequence[str], labels: Mapping[str, str]) -> list[Trial]:
    """Those that every word fits. `labels` has each method's name in the report."""
    for word in map(clean_label, words):
        if fitting := _fitting(trials, word, labels):
            trials = fitting
            continue
        methods = list(dict.fromkeys(labels[trial.method] for trial in trials))
        if _SEEDS.match(word):
            seeds = dict.fromkeys(trial.seed for trial in sorted(trials, key=lambda trial: trial.seed_order))
            raise UsageError(f"{word} fits no run here. Give one or more of seed={','.join(seeds)}.")
        raise UsageError(
            f"{word} fits no arm here.{suggest(word, methods)} The arms are: {'; '.join(methods)}."
        )
    return list(trials)


def _fitting(trials: Sequence[Trial], word: str, labels: Mapping[str, str]) -> list[Trial]:
    def names(trial: Trial) -> list[str]:
        own = [trial.folder.parent.name if trial.folder else None, trial.settings.get("study.arm")]
        return [labels[trial.method], trial.method, trial.env, *filter(None, own)]

    if by_name := [trial for trial in trials if word in names(trial)]:
        return by_name
    if seeds := _SEEDS.search(word):
        trials = [trial for trial in trials if trial.seed in seeds[1].split(",")]
        rest = word.replace(seeds[0], "", 1).strip()
        return _fitting(trials, rest, labels) if rest else trials
    by_setting = [trial for trial in trials if word and selects(word, trial)]
    loosely = [trial for trial in trials if word.casefold() in map(str.casefold, names(trial))]
    if by_setting or loosely or " " not in word:
        return by_setting or loosely
    for part in word.split():  # several words in one pair of quotes
        trials = _fitting(trials, part, labels)
    return list(trials)


def settings_by_run(runs: Sequence[Run]) -> dict[Run, Config]:
    """A run whose own config is lost, or is another arm's, takes that of another seed."""
    sound: dict[Run, Config] = {}
    for run in runs:
        with contextlib.suppress(UsageError):
            config, damage = run.settings(), run.damage(run.recorded_status())
            if not damage or damage.mendable or arm_hash(config) == hash_in(run.arm):
                sound[run] = config
    of_arm, configs = {run.path.parent: config for run, config in sound.items()}, {}
    for run in (run for run in runs if run.path.parent in of_arm):
        config = sound.get(run, of_arm[run.path.parent])
        steps = run.recorded_status().get("steps") or config["train"]["steps"]
        configs[run] = config | {"train": config["train"] | {"steps": steps}}
    return configs


def name_sweep(sweep: Path, configs: Mapping[Run, Config]) -> tuple[dict[Run, Trial], dict[str, str]]:
    """Its runs under their arms' names, and the label that the sweep's report gives each name."""
    named, file = name_runs(configs, {run: run.recorded_status() for run in configs}), sweep / ARMS_FILE
    arms_file = read_arms_file(file) if file.is_file() else ArmsFile()
    return named, line_up(list(named.values()), arms_file).former_names
