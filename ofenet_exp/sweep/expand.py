"""From a command line to the drafts of all its runs."""

from collections import defaultdict
from dataclasses import replace

from omegaconf import OmegaConf

from ofenet_exp.errors import UsageError
from ofenet_exp.sweep import tree
from ofenet_exp.sweep.compose import Composer, Draft
from ofenet_exp.sweep.flags import ConfigSource
from ofenet_exp.sweep.overrides import MAX_RUNS, Axis, count_runs, too_many_runs
from ofenet_exp.sweep.study import Study, StudyArm


def _is_study_edit(axis: Axis) -> bool:
    return axis.key.partition(".")[0] == "study"


def read_study(composer: Composer, overrides: list[str]) -> Study:
    """An empty one when no experiment is chosen."""
    axes = composer.axes(overrides)
    chosen = [axis for axis in axes if axis.key == "experiment"]
    if chosen and len(chosen[0].values) > 1:
        raise UsageError(f"{chosen[0].text}: a sweep is one experiment. Launch once for each.")
    settings, _ = composer.compose(tuple(composer.selection(axis, axis.values[0]) for axis in chosen))
    study = Study.read(settings, list(filter(_is_study_edit, axes)))
    study.unname_overridden_arms(axes)
    return study


def expand(composer: Composer, study: Study, overrides: list[str], multirun: bool) -> list[Draft]:
    """The command line has the last word over the study.

    Seeds vary slowest, so that a sweep that is cut short has the first seeds of every arm.
    """
    arms = []
    for key, arm in study.arms.items() or [(None, StudyArm())]:
        axes = composer.axes([*study.overrides, *arm.overrides, *overrides])
        place = {name: value for name, value in (("arm", key), ("name", arm.name)) if value}
        arms.append((place, [axis for axis in axes if not _is_study_edit(axis)]))
    if not multirun:
        composer.problems += [
            f"{axis.text}: this is several values. Add -m to sweep over them, or write a list as [a,b]."
            for _, axes in arms
            for axis in axes
            if axis.sweeps
        ]
    if (count := sum(count_runs(axes) for _, axes in arms)) > MAX_RUNS:
        raise UsageError(*composer.problems, *too_many_runs(f"{count:,}").problems)
    by_seed = defaultdict(list)
    for place, axes in arms:
        for draft in composer.drafts(axes):
            by_seed[str(draft.settings.get("seed"))].append(replace(draft, study=place))
    return [draft for drafts in by_seed.values() for draft in drafts]


def show_config(source: ConfigSource, overrides: list[str], resolve: bool, package: str | None) -> str:
    """The composed settings of the first run."""
    composer = Composer(source)
    study = read_study(composer, overrides)
    drafts = expand(composer, study, overrides, multirun=True)
    if composer.problems:
        raise UsageError(*composer.problems)
    settings = drafts[0].settings | ({"study": study.model_dump()} if study != Study() else {})
    for key in drafts[0].strangers:
        group, _, name = key.partition(".")
        if name in composer.keys_of_any_choice(group):
            tree.delete(settings, key)
        elif not key.startswith(("env.kwargs.", "optim.")):
            raise UsageError(
                f"{key}: no YAML file has this key. Check its spelling, or add it with +{key}=..."
            )
    settings = tree.resolve(settings) if resolve else settings
    if package and not tree.has(settings, package):
        raise UsageError(f"--package {package}: there is no such part. Choose from {', '.join(settings)}.")
    part = tree.lookup(settings, package) if package else settings
    return OmegaConf.to_yaml(part) if isinstance(part, dict | list) else f"{part}\n"
