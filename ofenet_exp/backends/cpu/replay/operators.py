"""The quickest way to repeat each operator. Where it rounds at most once, NumPy has the same bits."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "neg": np.negative}
_ARITHMETIC |= {"minimum": np.minimum, "maximum": np.maximum}
_EXTREMES = {"amin": np.minimum, "amax": np.maximum}
_WITH_OUT = ("exp", "tanh", "mean", "sum", "clamp", "argmin", "log", "sqrt", "abs", "cos")
_DRAWS = {"randn": Tensor.normal_, "randn_like": Tensor.normal_, "rand": Tensor.uniform_}
_COPIES = ("clone", "_to_copy", "copy")
_CONSTANTS = ("zeros", "ones", "zeros_like", "ones_like", "new_zeros", "zero")


def _arrays(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_arrays(each) for each in value]
    return value.numpy() if isinstance(value, Tensor) else value


def _in_numpy(name: str, arguments: Any, options: Any, result: Tensor) -> Callable[[], object] | None:
    tensors = [each for each in (*arguments, result) if isinstance(each, Tensor)]
    if any(each.dtype not in (torch.float32, torch.int64, torch.bool) for each in tensors):
        return None
    name, given, out = name.removesuffix("_"), _arrays(arguments), result.numpy()
    if name in _CONSTANTS:
        return partial(out.fill, "ones" in name)
    if name in _COPIES:
        return partial(np.copyto, out, given[name == "copy"], "unsafe")
    if options:
        return None
    if name in _ARITHMETIC and len(given) == _ARITHMETIC[name].nin and out.dtype == np.float32:
        return partial(_ARITHMETIC[name], *given, out=out, dtype=out.dtype, casting="unsafe")
    if name == "eq" and len({each.dtype for each in tensors[:-1]}) == 1:
        return partial(np.equal, *given, out)
    if name == "cat" and all(each.ndim == out.ndim and each.dtype == out.dtype for each in given[0]):
        return partial(np.concatenate, given[0], (*given, 0)[1], out)
    if name == "stack" and all(each.dtype == out.dtype for each in given[0]):
        return partial(np.stack, given[0], (*given, 0)[1], out)
    if name == "index" and len(given[1]) == 1 and given[1][0].dtype == np.int64:
        return partial(given[0].take, given[1][0], 0, out)
    if name in (*_EXTREMES, "sum") and len(given) > 1 and given[1] and given[0].ndim:
        rounds_once = name != "sum" or given[0].dtype == bool or given[0].size <= 2 * out.size
        reduce = _EXTREMES.get(name, np.add).reduce
        return partial(reduce, given[0], tuple(given[1]), out.dtype, out, *given[2:]) if rounds_once else None
    return None


def _run_into(outputs: Sequence[Tensor | None], operator: Any, arguments: Any, options: Any) -> None:
    results = operator(*arguments, **options)
    for output, result in zip(outputs, [results] if type(results) is Tensor else results, strict=True):
        if output is not None:
            output.copy_(result)


def repeater(operator: Any, arguments: Any, options: Any, outputs: Sequence[Any]) -> Callable[[], object]:
    """A function that writes the operator's outputs anew."""
    name = operator.overloadpacket.__name__
    is_single = len(outputs) == 1 and type(outputs[0]) is Tensor
    if is_single and (call := _in_numpy(name, arguments, options, outputs[0])):
        return call
    if operator._schema.is_mutable:
        return partial(operator, *arguments, **options)
    if name in _DRAWS and "generator" not in options:
        return partial(_DRAWS[name], outputs[0])
    if operator is torch.ops.aten.randint.default:
        return partial(outputs[0].random_, 0, arguments[0])
    if name in _WITH_OUT and not options:
        axes = [None] if name in ("sum", "mean") and len(arguments) == 1 else []
        return partial(getattr(torch, name), *arguments, *axes, out=outputs[0])
    return partial(_run_into, outputs, operator, arguments, options)
