"""The wrappers that settings name, with their arguments. An argument may be a `_target_` of its own."""

import functools
import pkgutil
import re
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from ofenet_exp.basics.errors import UsageError, described
from ofenet_exp.envs.limits import parameters_of

Wrapper = str | Mapping[str, Any]
_HARMLESS = re.compile(
    r"gymnasium\.(wrappers(\.vector)?|spaces)\.[A-Z]\w+|numpy\.(array|asarray|float32|float64)"
)


def foreign_targets(value: Any, is_entry: bool = True) -> Iterator[str]:
    """What building it would import and run, besides Gymnasium's own classes and arrays."""
    name = value.get("_target_") if isinstance(value, Mapping) else value if is_entry else None
    if name is not None and not _HARMLESS.fullmatch(str(name)):
        yield str(name)
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ()
    for part in parts:
        yield from foreign_targets(part, is_entry=False)


def _built(value: Any) -> Any:
    """As Hydra would, with `_args_` and `_partial_`."""
    if isinstance(value, list):
        return list(map(_built, value))
    if not isinstance(value, Mapping):
        return value
    options = {key: _built(part) for key, part in value.items()}
    if "_target_" not in options:
        return options
    target, is_partial = pkgutil.resolve_name(options.pop("_target_")), options.pop("_partial_", False)
    call = functools.partial(target, *options.pop("_args_", ()), **_with_arrays(target, options))
    return call if is_partial else call()


def _with_arrays(wrapper: Any, options: dict[str, Any]) -> dict[str, Any]:
    """YAML has only lists, so one becomes an array where the argument's annotation asks for that."""
    parameters = parameters_of(wrapper)
    wanted = [
        name for name, parameter in parameters.items() if "ndarray" in str(parameter.annotation).lower()
    ]
    return options | {name: np.array(options[name]) for name in wanted if isinstance(options.get(name), list)}


def wrap(env: Any, entry: Wrapper, key: str, kind: type = gym.Env) -> Any:
    """`key` is the setting that lists the entry."""
    options = {"_target_": entry} if isinstance(entry, str) else dict(entry)
    name, is_batched = options.pop("_target_"), kind is gym.vector.VectorEnv
    try:
        wrapper = pkgutil.resolve_name(name)
        if is_batched and isinstance(wrapper, type) and issubclass(wrapper, gym.Wrapper):
            raise TypeError("a batched simulator takes a VectorWrapper, as in gymnasium.wrappers.vector")
        built = _built({key: value for key, value in options.items() if key != "_partial_"})
        wrapped = wrapper(env, *built.pop("_args_", ()), **_with_arrays(wrapper, built))
    except Exception as error:
        raise UsageError(
            f"{key}: {name} raised {described(error)}. Give module.Class, or "
            "{_target_: module.Class, KEY: VALUE} for a wrapper that takes arguments."
        ) from error
    if not isinstance(wrapped, kind):
        base = "gymnasium.vector.VectorWrapper" if is_batched else "gymnasium.Wrapper"
        raise UsageError(f"{key}: {name} gave no environment. Make it a {base}.")
    return wrapped
