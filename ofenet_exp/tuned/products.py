"""Matrix products with their activation: by the kernel in product.c where it is faster, and else by BLAS."""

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

import numpy as np
import torch

from ofenet_exp.tuned.scratch import relu_backward

STORE, ADD, RELU, GATE = range(4)  # as in product.c
_SOURCE = Path(__file__).with_name("product.c")
_FLAGS = ("-O3", "-mavx2", "-mfma", "-shared", "-fPIC")


def _build_and_load(folder: Path) -> ctypes.PyDLL:
    recipe = _SOURCE.read_bytes() + repr((_FLAGS, platform.libc_ver())).encode()
    library = folder / f"product-{hashlib.sha256(recipe).hexdigest()[:16]}.so"
    if not library.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as private:  # workers may build at the same time
            built = Path(private, library.name)
            subprocess.run(
                ["cc", *_FLAGS, _SOURCE, "-o", built], check=True, capture_output=True, timeout=120
            )
            built.replace(library)
    return ctypes.PyDLL(str(library))


@functools.cache
def _compiled() -> Callable[..., int] | None:
    """None without a C compiler, or on a processor that is not AVX2's: with AVX-512, BLAS has wider vectors."""
    if torch.backends.cpu.get_cpu_capability() != "AVX2" or os.environ.get("OFENET_NO_KERNEL"):
        return None
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ofenet-exp")
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        try:
            library = _build_and_load(cache)
        except OSError:  # a home that is full or read-only
            with tempfile.TemporaryDirectory() as folder:
                library = _build_and_load(Path(folder))
        library.product.argtypes = [*[ctypes.py_object] * 4, ctypes.c_int]
        return library.product
    return None


def kernel() -> Callable[..., int] | None:
    return _compiled() if torch.get_num_threads() == 1 else None


def product(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, finish: int = STORE, gate: np.ndarray | None = None
) -> np.ndarray:
    """`a @ b` into `out`: stored, added, through a ReLU, or kept only where `gate` is positive."""
    gate = out if gate is None else gate
    if (compiled := kernel()) and compiled(a, b, out, gate, finish):
        return out
    if finish == ADD:
        out += a @ b
    elif a.shape[-1] == 1:  # BLAS is slow at an outer product
        np.multiply(a, b, out=out)
    else:
        np.matmul(a, b, out=out)
    if finish == RELU:
        torch.from_numpy(out).relu_()
    elif finish == GATE:
        result = torch.from_numpy(out)
        relu_backward(result, torch.from_numpy(gate), 0, grad_input=result)
    return out
