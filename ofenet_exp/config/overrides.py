"""Step 1, parse: from words in Hydra's grammar to the axes of a sweep."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from hydra._internal.grammar import grammar_functions
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import (
    ChoiceSweep,
    Glob,
    IntervalSweep,
    Override,
    Quote,
    QuotedString,
    RangeSweep,
)
from hydra.errors import HydraException

from ofenet_exp.basics.errors import UsageError, suggest
from ofenet_exp.config.compose import SWEEPER_KEYS, Composer
from ofenet_exp.runs.identity import GROUPS

MAX_RUNS = 10_000
_LAUNCHERS = {"submitit_slurm": "slurm", "submitit_local": "local", "basic": "local", "joblib": "local"}
# `name=007` is a folder called 007, not the number 7.
_TEXT_KEYS = ("root", "name", "wandb.project", "wandb.entity")
_BARE_NONE = re.compile(r"\+*env\.\w*(kwargs|wrappers)\b.*[=,:\[] *None *([,\]}].*)?")


@dataclass(frozen=True)
class Axis:
    key: str
    values: list[Any]
    text: str  # as it was typed
    adds: bool = False
    deletes: bool = False
    sweeps: bool = False
    globs: bool = False
    chooses: bool = False  # among a group's files, where others set a key
    interval: bool = False  # the values are its two ends
    ordered: bool = False  # the values are a range's
    tags: frozenset[str] = frozenset()

    def selection(self, value: Any) -> str:
        """The choice as Hydra takes it."""
        if self.deletes:
            return f"~{self.key}"
        # `+experiment=x` is a habit of Hydra's users, and means the same as without the plus.
        in_defaults = self.key in (*GROUPS, "launcher", "experiment")
        return f"{'+' if self.adds and not in_defaults else ''}{self.key}='{value}'"


def _plain(value: Any) -> Any:
    if isinstance(value, QuotedString):
        return value.text
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return {_plain(k): _plain(v) for k, v in value.items()} if isinstance(value, dict) else value


def as_typed(value: Any) -> str:
    """The text that Hydra's grammar reads as this value."""
    if isinstance(value, list):
        return f"[{','.join(map(as_typed, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_typed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        plain = re.fullmatch(r"(?!(null|true|false|inf|nan)$)[a-z_][\w.]*", value, re.IGNORECASE | re.ASCII)
        return value if plain else QuotedString(value, Quote.single).with_quotes()
    return "null" if value is None else repr(value).lower()


def _without_alias(text: str) -> str:
    if match := re.fullmatch(r"\+*hydra/(sweeper=optuna|sweeper/(sampler=.*))", text):
        return f"search.{match[2] or match[1]}"
    if (match := re.fullmatch(r"\+*hydra\.sweeper\.([\w.]+)=(.*)", text)) and match[1] in SWEEPER_KEYS:
        return f"search.{SWEEPER_KEYS[match[1]]}={match[2]}"
    if match := re.fullmatch(r"\+*hydra/launcher=(.*)", text):
        return f"launcher={_LAUNCHERS.get(match[1], match[1])}"
    return re.sub(r"^([+~]*)hydra\.launcher\.", r"\1launcher.", text)


def too_many_runs(count: str) -> UsageError:
    return UsageError(
        f"The sweep has {count} runs, and the limit is {MAX_RUNS:,}. Split it into smaller sweeps."
    )


def _values(override: Override, text: str) -> list[Any]:
    if isinstance(interval := override.value(), IntervalSweep):
        return [interval.start, interval.end]
    if not override.is_sweep_override():
        value = override.value()
        is_text = override.key_or_group in _TEXT_KEYS and isinstance(value, int | float)
        return [override.get_value_string() if is_text else value]
    if isinstance(sweep := override.value(), RangeSweep):
        sweep.shuffle = False  # Hydra would list the whole range first, and the order changes no result
    values = [_plain(value) for value in itertools.islice(override.sweep_iterator(), MAX_RUNS + 1)]
    if len(values) > MAX_RUNS:
        raise UsageError(f"{text}: {too_many_runs(f'over {MAX_RUNS:,}')}")
    if not values:
        raise UsageError(f"{text}: this gives no values. Widen the range or the pattern.")
    return values


def _sort(*arguments: Any, **options: Any) -> Any:
    """Hydra reverses a range as if its step divided its length, and so gives other values."""

    def listed(value: Any) -> Any:
        if not isinstance(value, RangeSweep):
            return value
        return ChoiceSweep(list=list(itertools.islice(value.range(), MAX_RUNS + 1)), tags=value.tags)

    return grammar_functions.sort(*map(listed, arguments), **{key: listed(v) for key, v in options.items()})


def _read_axis(text: str, parser: OverridesParser) -> Axis:
    try:
        override = parser.parse_overrides([_without_alias(text)])[0]
        values = _values(override, text)
    except (HydraException, ValueError) as error:
        if isinstance(error, UsageError):
            raise
        cause = str(error).splitlines()[0]
        raise UsageError(
            f"{text}: this is not an override ({cause}). Write KEY=VALUE, with quotes around a value "
            "that has spaces or symbols, as in \"name='my sweep'\"."
        ) from None
    if override.is_hydra_override():
        raise UsageError(
            f"{text}: Hydra's own launching is not used. Results go to <root>/<name>/, and launcher.* "
            "says where the runs train."
        )
    key = override.get_key_element().lstrip("+~")
    if _BARE_NONE.fullmatch(text):
        raise UsageError(
            f"{text}: this gives the text 'None', which Python takes for true. Write null for Python's None, "
            "or put the text in quotes."
        )
    adds = override.is_add() or override.is_force_add()
    value = override.value()
    return Axis(
        *(key, values, text, adds, override.is_delete(), override.is_sweep_override()),
        globs=isinstance(value, Glob),
        interval=isinstance(value, IntervalSweep),
        ordered=isinstance(value, RangeSweep),
        tags=frozenset(getattr(value, "tags", ())),
    )


def parse(words: Iterable[str], composer: Composer, problems: list[str]) -> dict[str, Axis]:
    """By key, whose last override wins. Those that cannot be read are added to `problems` and left out."""
    parser, axes = OverridesParser.create(composer.loader), {}
    parser.functions.functions["sort"] = _sort
    for text in words:
        try:
            axis = _read_axis(text, parser)
            axes[axis.key] = replace(axis, chooses=bool(composer.options(axis.key)))
        except UsageError as error:
            problems += error.problems
    return axes


def with_known_choices(axes: Iterable[Axis], composer: Composer, problems: list[str]) -> list[Axis]:
    """Unknown choices are reported and left out, so that the rest can still be checked."""
    known = []
    for axis in axes:
        options = composer.options(axis.key)
        unknown = [value for value in axis.values if options and not axis.deletes and value not in options]
        problems += [
            f"{axis.key}={value}: there is no such choice.{suggest(str(value), options)} "
            f"The choices are {', '.join(options)}."
            for value in unknown
        ]
        if values := [value for value in axis.values if value not in unknown]:
            known.append(replace(axis, values=values))
    return known
