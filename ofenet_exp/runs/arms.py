"""Which runs are seeds of one arm: those with the same settings and the same version of the user's code."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ofenet_exp.basics.collector import collector_paused
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs.code_versions import Code, own_classes
from ofenet_exp.runs.folder import Config, Run, Status
from ofenet_exp.runs.identity import settings_hash
from ofenet_exp.runs.naming import Arm, name_arms, name_tasks

CODE = "code"  # the setting under which versions are numbered, where a method has several


class Member(NamedTuple):
    """A run's place among others."""

    key: tuple[str, int]  # shared by the seeds of an arm: the settings' hash, and the number of the version
    task: str
    name: str  # no other arm of the task has it
    arm: Arm
    code: Code


class _Trained(NamedTuple):
    settings: str
    code: Code
    of_the_task: set[str]  # the files that only make the task

    def clashes_with(self, other: "_Trained") -> bool:
        """Across arms, only a method's own code has to agree."""
        same_arm = self.settings == other.settings
        return bool(
            self.code.differences(other.code, () if same_arm else self.of_the_task | other.of_the_task)
        )


def _task_files(config: Config, code: Code) -> set[str]:
    def module(path: str) -> str:
        return path.rpartition(":" if ":" in path else ".")[0].replace(".", "/") + ".py"

    if not (classes := own_classes(config)):
        return set(code.files)
    return {module(str(config["env"]["id"]))} - set(map(module, classes.values()))


def _number_versions(runs: Mapping[Run, _Trained]) -> dict[Run, int]:
    """For the runs of one method's classes, the oldest first. All get 0 where there is only one version."""
    versions: list[list[_Trained]] = []
    numbers: dict[tuple[str, str], int] = {}
    alike = len({repr(each.code.versions) for each in runs.values() if each.code.versions[0]}) < 2
    for each in () if alike else sorted(runs.values(), key=lambda each: not each.code.versions[0]):
        if (key := (each.settings, repr(each.code.versions))) not in numbers:
            fitting = [n for n, known in enumerate(versions) if not any(map(each.clashes_with, known))]
            with_its_arm = [n for n in fitting if any(each.settings == k.settings for k in versions[n])]
            if not fitting:
                versions.append([])
            numbers[key] = (with_its_arm or fitting or [len(versions) - 1])[-1]
            versions[numbers[key]].append(each)
    if len(versions) < 2:
        return dict.fromkeys(runs, 0)
    return {run: numbers[each.settings, repr(each.code.versions)] + 1 for run, each in runs.items()}


@collector_paused()
def members(configs: Mapping[Run, Config], statuses: Mapping[Run, Status]) -> dict[Run, Member]:
    """Runs may share one config object, which is then read once."""
    read: dict[int, tuple[str, Arm]] = {}
    methods: dict[tuple, dict[Run, _Trained]] = defaultdict(dict)
    codes: dict[tuple[int, str], Code] = {}
    for run in sorted(configs, key=lambda run: (_began(statuses[run]), run.path)):
        config, status = configs[run], statuses[run]
        if id(config) not in read:
            arm = Arm.of(config)
            read[id(config)] = settings_hash(arm.settings), arm
        settings, arm = read[id(config)]
        if (key := (id(config), repr([status.get("code"), bool(status["step"])]))) not in codes:
            codes[key] = Code.of_run(run, status, config)
        classes = tuple(arm.settings.get(f"{group}._target_") for group in ("agent", "extractor"))
        methods[classes][run] = _Trained(settings, codes[key], _task_files(config, codes[key]))
    numbers = {run: number for runs in methods.values() for run, number in _number_versions(runs).items()}
    trained = {run: each for runs in methods.values() for run, each in runs.items()}
    keys = {run: (trained[run].settings, numbers[run]) for run in configs}

    arms: dict[tuple[str, int], Arm] = {}
    for run in sorted(configs, key=lambda run: run.path):  # names must not depend on the order given
        arm = read[id(configs[run])][1]
        if numbers[run]:
            arm = replace(arm, settings={**arm.settings, CODE: f"v{numbers[run]}"})
        arms[keys[run]] = arms[keys[run]].merged_with(arm) if keys[run] in arms else arm
    tasks, names, uses = name_tasks(arms), name_arms(arms), Counter[tuple[str, str]]()
    for arm_key, name in names.items():  # two values may read alike, as 1 and "1" do
        uses[tasks[arm_key], name] += 1
        names[arm_key] += f" ({count})" if (count := uses[tasks[arm_key], name]) > 1 else ""
    return {
        run: Member(key, tasks[key], names[key], arms[key], trained[run].code) for run, key in keys.items()
    }


def _began(status: Status) -> float:
    return status.get("began") or status.get("updated", 0)


@collector_paused()
def sampled_configs(statuses: Mapping[Run, Status]) -> dict[Run, Config]:
    """One config is read for the runs of a folder that share their code. Runs without one are left out."""
    groups = defaultdict(list)
    for run, status in statuses.items():
        if status["state"] != "damaged":  # it may be another arm's
            groups[run.path.parent, repr(status.get("code"))].append(run)
    configs: dict[Run, Config] = {}
    for runs in groups.values():
        for run in runs:
            with contextlib.suppress(UsageError, KeyError, TypeError, AttributeError):
                Arm.of(config := run.settings())
                configs |= dict.fromkeys(runs, config)
                break
    return configs
