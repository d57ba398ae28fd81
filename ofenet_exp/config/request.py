"""The way in: words pass once through `overrides`, `drafts` and `checks`."""

from dataclasses import asdict, dataclass, replace

from omegaconf import OmegaConf

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import printable
from ofenet_exp.config import dotted_keys
from ofenet_exp.config.checked import Checked
from ofenet_exp.config.checks import Checker, drop_adams_options
from ofenet_exp.config.classes import BUILT, section_signature
from ofenet_exp.config.compose import Composer
from ofenet_exp.config.drafts import compose_drafts, merge_axes
from ofenet_exp.config.overrides import parse
from ofenet_exp.config.pairing import LeftOut
from ofenet_exp.config.search import SearchRequest, read_search_settings
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.config.study import Study
from ofenet_exp.runs.older_runs import with_present_paths


@dataclass
class Request:
    """The runs that passed their checks. `problems` is of the others, so that a user sees all at once."""

    runs: list[Checked]
    study: Study
    notes: list[str]
    problems: list[str]


def read_request(source: ConfigSource, words: list[str], multirun: bool) -> Request | SearchRequest:
    composer, runs, left_out = Composer(source), [], []
    problems: list[str] = []
    study, arms = merge_axes(composer, parse(words, composer, problems), multirun, problems)
    if search := read_search_settings(composer, arms, problems):
        return SearchRequest(composer, search, study, arms, problems)
    drafts = compose_drafts(composer, arms, problems)
    checker = Checker(composer)
    for draft in drafts:
        try:
            runs.append(checker.check(draft))
        except LeftOut as reason:
            left_out.append(str(reason))
        except UsageError as error:
            problems += error.problems
    if not runs:
        raise UsageError(*problems, *left_out)
    notes = [*(f"Left out of the glob: {reason}" for reason in left_out), *checker.notes]
    notes += source.passed_over({pair for draft in drafts for pair in draft.choices.items()})
    return Request(runs, study, notes, problems)


def show_config(source: ConfigSource, words: list[str], resolve: bool, package: str | None) -> str:
    """The first run's settings as YAML, with those that only a constructor has."""
    composer, comments = Composer(source), ""
    problems: list[str] = []
    study, arms = merge_axes(composer, parse(words, composer, problems), True, problems)
    if search := read_search_settings(composer, arms, problems):
        place, axes = arms[0]
        arms = [(place, [replace(axis, values=axis.values[:1], interval=False) for axis in axes])]
    drafts = compose_drafts(composer, arms, problems)
    if problems:
        raise UsageError(*problems)
    settings = drafts[0].settings | ({"study": study.model_dump()} if study != Study() else {})
    settings |= {"search": asdict(search)} if search else {}
    settings = with_present_paths(dotted_keys.resolve(settings) if resolve else settings)
    drop_adams_options(settings, drafts[0])
    taken = set()
    for group in (group for group in BUILT if isinstance(settings.get(group), dict)):
        try:
            signature = section_signature(group, settings[group])
        except UsageError as error:
            comments += f"# The constructor's own keys are not shown. {printable(str(error))}\n"
            continue
        taken |= {f"{group}.{key}" for key in signature.types}
        settings[group] |= {key: v for key, v in signature.defaults.items() if key not in settings[group]}
    for key in (key for key in drafts[0].undeclared if key not in taken):
        group, _, name = key.partition(".")
        if name in composer.keys_of_any_choice(group):
            dotted_keys.delete(settings, key)
        elif not key.startswith(("env.kwargs.", "env.eval_kwargs.", "optim.")) and "_options." not in key:
            remedies = {
                "env": f", or give the task itself env.kwargs.{name}=...",
                key: f", or add it with +{key}=...",
            }
            raise UsageError(f"{key}: there is no such key. Check its spelling{remedies.get(group, '.')}")
    if package and not dotted_keys.has(settings, package):
        raise UsageError(f"--package {package}: there is no such part. Choose from {', '.join(settings)}.")
    part = dotted_keys.lookup(settings, package) if package else settings
    return comments + (OmegaConf.to_yaml(part) if isinstance(part, dict | list) else f"{part}\n")
