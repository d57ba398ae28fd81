"""Checking settings against a constructor's annotations, which are the only schema."""

import functools
import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pydantic

from ofenet_exp.interfaces import Inherited

_STRICTNESS = pydantic.ConfigDict(
    allow_inf_nan=False, arbitrary_types_allowed=True, coerce_numbers_to_str=True
)
REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Signature:
    types: dict[str, Any]
    defaults: dict[str, Any]  # only those that YAML can hold
    required: tuple[str, ...]
    takes_any_key: bool


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def _listed(value: Any) -> Any:
    return [_listed(item) for item in value] if isinstance(value, list | tuple) else value


@functools.cache
def signature_of(constructor: Callable[..., Any], supplied: int = 0) -> Signature:
    """`supplied` counts the leading arguments that are not settings."""
    parameters = list(inspect.signature(constructor).parameters.values())[supplied:]
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    function: Any = constructor.__init__ if isinstance(constructor, type) else constructor  # type: ignore[misc]
    try:
        hints = typing.get_type_hints(function, include_extras=True)
    except NameError:  # annotations that only a type checker can read
        hints = {}
    rest = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), None)
    base = Signature({}, {}, (), takes_any_key=rest is not None)
    if rest and hints.get(rest) == Inherited and isinstance(constructor, type):
        owner = next(kind for kind in constructor.__mro__ if "__init__" in vars(kind))
        base = signature_of(owner.__mro__[1], supplied)
    return Signature(
        types=base.types | {p.name: hints.get(p.name, Any) for p in named},
        defaults=base.defaults | {p.name: _listed(p.default) for p in named if _is_plain(p.default)},
        required=base.required + tuple(p.name for p in named if p.default is REQUIRED),
        takes_any_key=base.takes_any_key,
    )


_adapters: dict[int, tuple[Any, pydantic.TypeAdapter]] = {}


def _adapter(annotation: Any) -> pydantic.TypeAdapter:
    if id(annotation) not in _adapters:  # by id, since not every annotation can be hashed
        _adapters[id(annotation)] = annotation, pydantic.TypeAdapter(tuple[annotation], config=_STRICTNESS)
    return _adapters[id(annotation)][1]


def coerce(value: Any, annotation: Any) -> Any:
    """The one spelling of a value (`1e6` is 1000000, `SiLU` is silu), or a ValueError with the reason."""
    adapter = _adapter(annotation)
    try:
        (coerced,) = adapter.validate_python((value,))
    except pydantic.ValidationError as error:
        if isinstance(value, str) and value != value.lower():
            return coerce(value.lower(), annotation)
        raise ValueError(_reason(error)) from None
    if isinstance(value, bool) and not isinstance(coerced, bool):
        raise ValueError("it should be a number, not true or false")
    return _listed(coerced) if _is_plain(coerced) else value


def spelled(default: Any, annotation: Any) -> Any:
    try:
        return coerce(default, annotation)
    except ValueError:  # such as `size: int = None`, which its author meant to allow
        return default


def _reason(error: pydantic.ValidationError) -> str:
    reasons = []
    for detail in error.errors():
        text = detail["msg"].removeprefix("Value error, ").partition(", unable to")[0]
        if detail["type"] in ("is_instance_of", "sequence_str", "list_type", "tuple_type"):
            text = "Input should be a list, such as [256,256]"
        in_list = any(isinstance(place, int) for place in detail["loc"][1:])
        reasons.append(text.replace("Input should", "each entry should" if in_list else "it should"))
    first, *others = dict.fromkeys(reasons)
    return " or ".join([first, *(reason.removeprefix("it should be ") for reason in others)])
