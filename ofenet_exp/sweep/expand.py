"""From a command line to the drafts of all its runs."""

from omegaconf import OmegaConf

from ofenet_exp.errors import UsageError
from ofenet_exp.sweep import tree
from ofenet_exp.sweep.compose import Composer, Draft
from ofenet_exp.sweep.flags import ConfigSource
from ofenet_exp.sweep.overrides import MAX_RUNS, count_runs, too_many_runs


def expand(composer: Composer, overrides: list[str], multirun: bool) -> list[Draft]:
    axes = composer.axes(overrides)
    if not multirun:
        composer.problems += [
            f"{axis.text}: this is several values. Add -m to sweep over them, or write a list as [a,b]."
            for axis in axes
            if axis.sweeps
        ]
    if (count := count_runs(axes)) > MAX_RUNS:
        raise UsageError(*composer.problems, *too_many_runs(f"{count:,}").problems)
    return list(composer.drafts(axes))


def show_config(source: ConfigSource, overrides: list[str], resolve: bool, package: str | None) -> str:
    """The composed settings of the first run."""
    composer = Composer(source)
    drafts = expand(composer, overrides, multirun=True)
    if composer.problems:
        raise UsageError(*composer.problems)
    settings = drafts[0].settings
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
