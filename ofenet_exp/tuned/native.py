"""Building and loading the optional C kernels. Each has an equal in Python that takes its place."""

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import torch

_SOURCES = sorted(Path(__file__).parent.glob("*.c"))
_FLAGS = (
    "-O3",
    "-mavx2",
    "-mfma",
    "-fopenmp-simd",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-shared",
    "-fPIC",
)


def _build_and_load(folder: Path) -> ctypes.PyDLL:
    recipe = b"".join(map(Path.read_bytes, _SOURCES)) + repr((_FLAGS, platform.libc_ver())).encode()
    path = folder / f"kernels-{hashlib.sha256(recipe).hexdigest()[:16]}.so"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as private:  # workers may build at the same time
            built = Path(private, path.name)
            # In its own session, so that a Ctrl-C cannot make the run take the other path.
            command = ["cc", *_FLAGS, *map(str, _SOURCES), "-lm", "-o", str(built)]
            subprocess.run(command, check=True, capture_output=True, timeout=300, start_new_session=True)
            built.replace(path)
    loaded = ctypes.PyDLL(str(path))
    loaded.product.argtypes = [*[ctypes.py_object] * 4, ctypes.c_int]
    return loaded


@functools.cache
def build() -> ctypes.PyDLL | None:
    """None without a C compiler, or unless the processor's best is AVX2: AVX-512 gives BLAS wider vectors."""
    if torch.backends.cpu.get_cpu_capability() != "AVX2" or os.environ.get("OFENET_NO_KERNELS"):
        return None
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        with contextlib.suppress(OSError):
            return _build_and_load(
                Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ofenet-exp")
            )
        with tempfile.TemporaryDirectory() as folder:  # for a home that is full or read-only
            return _build_and_load(Path(folder))
    return None


def library() -> ctypes.PyDLL | None:
    """The kernels use one thread, so a run with more is left to the libraries."""
    return build() if torch.get_num_threads() == 1 else None


class Layer(Protocol):
    def forward(self) -> object: ...

    def backward(self) -> object: ...


class BoundLayer:
    def __init__(self, forward: Callable[[], object], backward: Callable[[], object]) -> None:
        self.forward, self.backward = forward, backward


class Arguments(ctypes.Structure):
    """A kernel's arguments, filled in once. A tensor stands for its address, and is kept alive."""

    def __init__(self, **values: Any) -> None:
        self._values = values
        super().__init__(**{k: v.data_ptr() if isinstance(v, torch.Tensor) else v for k, v in values.items()})

    def bind(self, kernel: Callable[..., object]) -> Callable[[], object]:
        return functools.partial(kernel, ctypes.byref(self))


def fields(kind: type, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]
