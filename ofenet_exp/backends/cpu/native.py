"""Building and loading the optional C kernels. Each has an equal in Python that takes its place."""

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch

WITHOUT_KERNELS = "tuned, without kernels"
INSTRUCTION_SETS = {"AVX2": ("-mavx2", "-mfma"), "AVX512": ("-mavx512f", "-mfma")}  # by torch's names
_FLAGS = ("-O3", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math", "-shared", "-fPIC")
_FILES = sorted(Path(__file__).parent.glob("*.[ch]"))
_withheld = False
Kernel = Callable[..., object]


def _compile(folder: Path, instructions: str) -> Path:
    flags = (*_FLAGS, *INSTRUCTION_SETS[instructions])
    recipe = b"".join(map(Path.read_bytes, _FILES)) + repr((flags, platform.libc_ver())).encode()
    path = folder / f"kernels-{hashlib.sha256(recipe).hexdigest()[:16]}.so"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as private:  # workers may build at the same time
            built, sources = Path(private, path.name), [str(file) for file in _FILES if file.suffix == ".c"]
            # In its own session, so that a Ctrl-C cannot make the run take the other path.
            command = ["cc", *flags, *sources, "-lm", "-o", str(built)]
            subprocess.run(command, check=True, capture_output=True, timeout=300, start_new_session=True)
            built.replace(path)
    return path


def _load(path: Path) -> ctypes.PyDLL:
    loaded = ctypes.PyDLL(str(path))
    loaded.product.argtypes = [*[ctypes.py_object] * 4, ctypes.c_int]
    return loaded


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ofenet-exp")


class Build(NamedTuple):
    library: ctypes.PyDLL | None = None
    trouble: str | None = None  # for users, where the processor could run the kernels but there are none


@functools.cache
def build(instructions: str | None = None) -> Build:
    instructions = instructions or torch.backends.cpu.get_cpu_capability()
    if instructions not in INSTRUCTION_SETS or os.environ.get("OFENET_NO_KERNELS"):
        return Build()
    try:
        with contextlib.suppress(OSError):  # a home that is full or read-only; any other cause recurs below
            return Build(_load(_compile(_cache(), instructions)))
        with tempfile.TemporaryDirectory() as folder:
            return Build(_load(_compile(Path(folder), instructions)))
    except (OSError, subprocess.SubprocessError) as error:
        return Build(trouble=_explain(error, instructions))


def _explain(error: Exception, instructions: str) -> str:
    said = " ".join((getattr(error, "stderr", None) or b"").decode(errors="replace").split())[:500]
    return (
        f"The C kernels for {instructions} could not be built ({said or error}), so training on such a CPU "
        "is slower. Put a working `cc` on the PATH, or set OFENET_NO_KERNELS=1 to do without."
    )


def build_for_other_nodes() -> str | None:
    """A compute node may have no compiler, and another processor. Returns any trouble."""
    for instructions in INSTRUCTION_SETS if build().library else ():
        try:
            _compile(_cache(), instructions)
        except (OSError, subprocess.SubprocessError) as error:
            return _explain(error, instructions)
    return build().trouble


@contextlib.contextmanager
def withheld() -> Iterator[None]:
    global _withheld
    _withheld = True
    try:
        yield
    finally:
        _withheld = False


def library() -> ctypes.PyDLL | None:
    """The kernels use one thread, so a run with more is left to the libraries."""
    return build().library if not _withheld and torch.get_num_threads() == 1 else None


class Layer(Protocol):
    def forward(self) -> object: ...

    def backward(self) -> object: ...


class KernelLayer:
    def __init__(self, arguments: "Arguments", forward: Kernel, backward: Kernel) -> None:
        self.forward, self.backward = arguments.bind(forward), arguments.bind(backward)


class Arguments(ctypes.Structure):
    """A kernel's arguments, filled in once. A tensor stands for its address, and is kept alive."""

    def __init__(self, **values: Any) -> None:
        self._values = values
        super().__init__(**{k: v.data_ptr() if isinstance(v, torch.Tensor) else v for k, v in values.items()})

    def bind(self, kernel: Kernel) -> Callable[[], object]:
        return functools.partial(kernel, ctypes.byref(self))


def fields(kind: type, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]
