"""Hydra's override grammar, read into the axes of a sweep."""

import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, QuotedString, RangeSweep
from hydra.errors import HydraException

from ofenet_exp.errors import UsageError

MAX_RUNS = 10_000
_LAUNCHER_ALIASES = {
    "submitit_slurm": "slurm",
    "submitit_local": "local",
    "basic": "local",
    "joblib": "local",
}
# `name=007` is a folder called 007, not the number 7.
_TEXT_KEYS = ("root", "name", "wandb.project", "wandb.entity")


@dataclass(frozen=True)
class Axis:
    key: str
    values: list[Any]
    text: str  # as it was typed
    adds: bool = False
    deletes: bool = False
    sweeps: bool = False
    globs: bool = False


def _plain(value: Any) -> Any:
    if isinstance(value, QuotedString):
        return value.text
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return {_plain(k): _plain(v) for k, v in value.items()} if isinstance(value, dict) else value


def _without_alias(text: str) -> str:
    if match := re.fullmatch(r"\+*hydra/launcher=(.*)", text):
        return f"launcher={_LAUNCHER_ALIASES.get(match[1], match[1])}"
    return re.sub(r"^([+~]*)hydra\.launcher\.", r"\1launcher.", text)


def too_many_runs(count: str) -> UsageError:
    return UsageError(
        f"The sweep has {count} runs, and the limit is {MAX_RUNS:,}. Split it into smaller sweeps."
    )


def _values(override: Override, text: str) -> list[Any]:
    if override.is_interval_sweep():
        raise UsageError(
            f"{text}: an interval has no fixed values. List them, or use range(start,stop,step)."
        )
    if not override.is_sweep_override():
        value = override.value()
        as_typed = override.key_or_group in _TEXT_KEYS and isinstance(value, int | float)
        return [override.get_value_string() if as_typed else value]
    if isinstance(sweep := override.value(), RangeSweep):
        sweep.shuffle = False  # Hydra would list the whole range first, and the order changes no result
    values = [_plain(value) for value in itertools.islice(override.sweep_iterator(), MAX_RUNS + 1)]
    if len(values) > MAX_RUNS:
        raise UsageError(f"{text}: {too_many_runs(f'over {MAX_RUNS:,}')}")
    if not values:
        raise UsageError(f"{text}: this gives no values. Widen the range or the pattern.")
    return values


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
    adds = override.is_add() or override.is_force_add()
    globs = isinstance(override.value(), Glob)
    return Axis(key, values, text, adds, override.is_delete(), override.is_sweep_override(), globs)


def read_axes(texts: Iterable[str], loader: ConfigLoader, problems: list[str]) -> list[Axis]:
    """The last override of a key wins. Those that cannot be read are added to `problems` and left out."""
    parser, axes = OverridesParser.create(loader), {}
    for text in texts:
        try:
            axis = _read_axis(text, parser)
        except UsageError as error:
            problems += error.problems
        else:
            axes[axis.key] = axis
    return list(axes.values())


def count_runs(axes: Iterable[Axis]) -> int:
    return math.prod(len(axis.values) for axis in axes)
