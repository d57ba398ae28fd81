"""A `cuda` device whose tensors lie on the CPU. Each storage remembers its device, and CUDA's rules hold.

It raises where torch would on a GPU: for mixed devices, for NumPy's view of the GPU's memory, and for the
host's part in a capture. It says nothing of speed, streams or rounding.
"""

import contextlib

import torch
from recorded_gpu import RecordedGpu
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ofenet_exp.backends.cuda import gpu
from ofenet_exp.backends.cuda.snapshot import Snapshot

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
aten = torch.ops.aten
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_MOVES = ("to", "cpu", "as_tensor", "tensor")


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _place(tensor):
    """None for one that an operator has made from nothing, which goes with either device."""
    return getattr(tensor.untyped_storage(), "place", CPU)


class _Operators(TorchDispatchMode):
    capturing = False

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        with torch._C.DisableTorchFunction():
            inputs = _tensors((arguments, options))
            places = {_place(tensor) for tensor in inputs}
            if CUDA in places:
                self._check(operator, arguments, inputs)
            result = operator(*arguments, **options or {})
            given = {tensor.untyped_storage()._cdata for tensor in inputs}
            for storage in (tensor.untyped_storage() for tensor in _tensors(result)):
                if storage._cdata not in given:
                    storage.place = next((place for place in (CUDA, CPU) if place in places), None)
            return result

    def _check(self, operator, arguments, inputs):
        """A scalar may be on the host, and so may an index outside a capture."""
        on_host = [tensor for tensor in inputs if _place(tensor) == CPU and tensor.dim()]
        indices = _tensors(arguments[1]) if operator.overloadpacket in _INDEXING else []
        if self.capturing and on_host:
            raise RuntimeError(f"{operator} reads the host during a capture")
        if operator.overloadpacket is aten.copy_:
            return
        writes_host = operator._schema.is_mutable and _place(inputs[0]) == CPU
        if writes_host or any(all(tensor is not index for index in indices) for tensor in on_host):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {operator}")


class _Calls(TorchFunctionMode):
    def __init__(self, operators):
        super().__init__()
        self._operators = operators

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), dict(options or {})
        if isinstance(function, torch._ops.OpOverload) or name == "_parse_to":
            return function(*arguments, **options)
        if name == "__get__" and (asked := function.__self__.__name__) in ("device", "is_cuda", "is_cpu"):
            place = _place(arguments[0]) or CPU
            return place if asked == "device" else asked == f"is_{place.type}"
        if name in ("numpy", "__array__") and _place(arguments[0]) == CUDA:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        wanted = CPU if name == "cpu" else None
        if options.get("device") is not None:
            wanted, options["device"] = torch.device(options["device"]), CPU
        elif name == "to" and arguments[1:] and isinstance(arguments[1], torch.device | str):
            wanted, arguments = torch.device(arguments[1]), (arguments[0], CPU, *arguments[2:])
        elif name == "to" and arguments[1:] and isinstance(arguments[1], torch.Tensor):
            wanted = _place(arguments[1])
        elif not _tensors((arguments, options)):
            wanted = CPU
        result = function(*arguments, **options)
        if not (wanted and isinstance(result, torch.Tensor)):
            return result
        if _place(result) != (wanted := CUDA if wanted.type == "cuda" else CPU) and name in _MOVES:
            if self._operators.capturing and result.dim():
                raise RuntimeError(f"{name} moves a tensor during a capture")
            result = result.clone()
        result.untyped_storage().place = wanted
        return result


class _Card(RecordedGpu):
    device = CUDA

    def __init__(self, operators):
        super().__init__()
        self._operators = operators

    def capture(self, work):
        self._operators.capturing = True
        try:
            return super().capture(work)
        finally:
            self._operators.capturing = False


@contextlib.contextmanager
def pretend_gpu(monkeypatch):
    operators = _Operators()
    answers = {
        "mem_get_info": (10**10, 10**10),
        "get_device_name": "pretend",
        "get_rng_state": torch.zeros(1, dtype=torch.uint8),
        **dict.fromkeys(("set_rng_state", "manual_seed_all")),
    }
    with monkeypatch.context() as patch:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *arguments, answer=answer: answer)
        # One generator serves both devices. A draw on the host is caught when the GPU reads it.
        changes = Snapshot.changed_in_python
        patch.setattr(
            Snapshot, "changed_in_python", lambda self: [c for c in changes(self) if "CPU" not in c]
        )
        patch.setattr(gpu, "gpu_of", lambda device: _Card(operators))
        # Their kernels run here on real CPU tensors, which torch would find and refuse.
        for module in (torch.optim.Adam, torch.optim.RMSprop):
            supported = "_get_capturable_supported_devices"
            patch.setitem(module.__init__.__globals__, supported, lambda **_: ["cpu", "cuda"])
        patch.setattr(torch.optim.Optimizer, "_accelerator_graph_capture_health_check", lambda self: None)
        with _Calls(operators), operators:
            yield operators
