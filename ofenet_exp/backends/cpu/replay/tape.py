"""A record of the operators and kernels that some work ran, on memory that stays where it is."""

import contextlib
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ofenet_exp.backends.cpu.native import Packed, kernels
from ofenet_exp.backends.cpu.replay.operators import repeater
from ofenet_exp.basics.collector import collector_paused

_READS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_WITHOUT_STATE = {"ofenet_exp", "torch", "numpy", *sys.stdlib_module_names}


def _on(block: np.ndarray, like: Tensor, offset: Any = 0) -> Tensor:
    storage = torch.from_numpy(block).untyped_storage()
    return torch.empty(0, dtype=like.dtype).set_(storage, offset, like.shape, like.stride())


def _with_tensors(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    """Over a call's arguments or results. torch's pytrees would take most of a recording's time."""
    if isinstance(value, dict):
        return {name: _with_tensors(change, each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        make = getattr(value, "_make", list if isinstance(value, list) else tuple)
        return make([_with_tensors(change, each) for each in value])
    return change(value) if isinstance(value, Tensor) else value


class Tape(TorchDispatchMode):
    """A tensor that the work has dropped gives its memory to a later one, so a replay stays in the cache."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], object]] = []
        self.is_faithful = True  # whether repeating the calls is sure to do what the work would
        self._blocks: dict[int, np.ndarray] = {}  # by address
        self._free: dict[int, list[np.ndarray]] = defaultdict(list)  # by size

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import its compiler, which takes seconds

    def new_like(self, like: Tensor) -> Tensor:
        like = like if torch.ops.aten.is_non_overlapping_and_dense(like) else torch.empty_like(like)
        free = self._free[size := max(like.nbytes, 1)]
        block = free.pop() if free else torch.empty(size, dtype=torch.uint8).numpy()
        self._blocks[block.ctypes.data] = block
        weakref.finalize(lease := block[:], free.append, block)
        return _on(lease, like)

    def held(self, values: Any) -> Any:
        """With each tensor as one on the same memory, which does not keep a later one from taking it."""

        def alias(tensor: Tensor) -> Tensor:
            block = self._blocks.get(tensor.untyped_storage().data_ptr())
            return tensor.detach() if block is None else _on(block, tensor, tensor.storage_offset())

        return _with_tensors(alias, values)

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        with profiled_by(None):
            return self._record_operator(operator, arguments, options or {})

    def _record_operator(self, operator: Any, arguments: Any, options: Any) -> Any:
        name = operator.overloadpacket.__name__
        result = operator(*arguments, **options)
        if _READS.intersection(operator.tags) and not (name == "index" and _by_numbers(arguments[1])):
            self.is_faithful = False
        if operator.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in operator.tags:
            return result
        if "empty" in name:
            return self.new_like(result)
        if not operator._schema.is_mutable:
            result = _with_tensors(lambda fresh: self.new_like(fresh).copy_(fresh), result)
        outputs = result if isinstance(result, list | tuple) else [result]
        self.calls.append(repeater(operator, *self.held((arguments, options, outputs))))
        return result

    def _record_kernel(self, kernel: Callable[[Any], None], arguments: Any) -> None:
        with profiled_by(None), _disable_current_modes():
            if not isinstance(last := self.calls[-1] if self.calls else None, Packed):
                self.calls.append(last := Packed())
            if not last.add(kernel, held := self.held(arguments)):
                self.calls.append(partial(kernel, held))
            kernel(arguments)

    def watch(self, frame: FrameType, event: str, _: Any) -> None:
        """Whatever a user's Python did here, such as a hook or a property, it would not do again."""
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if event == "call" and package not in _WITHOUT_STATE and not package.startswith("namedtuple_"):
            self.is_faithful = False

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        self._kernels = dict(vars(kernels))
        recorders = {name: partial(self._record_kernel, kernel) for name, kernel in self._kernels.items()}
        with _with_kernels(recorders), profiled_by(self.watch), self:
            yield
        self.is_faithful &= vars(kernels).keys() == recorders.keys()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        with _with_kernels(self._kernels), profiled_by(None), _disable_current_modes():
            yield


@contextlib.contextmanager
def _with_kernels(replacements: dict[str, Any]) -> Iterator[None]:
    before = dict(vars(kernels))
    vars(kernels).update(replacements)
    try:
        yield
    finally:
        vars(kernels).update(before)


@contextlib.contextmanager
def profiled_by(watch: Any) -> Iterator[None]:
    """The collector is off meanwhile, since it runs any library's callbacks."""
    before = sys.getprofile()
    with collector_paused():
        sys.setprofile(watch)
        try:
            yield
        finally:
            sys.setprofile(before if callable(before) else None)  # cProfile's cannot be put back


def _by_numbers(indices: Sequence[Tensor | None]) -> bool:
    """As against a mask, which decides the result's shape."""
    return all(index is None or index.dtype == torch.int64 for index in indices)
