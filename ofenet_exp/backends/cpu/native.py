"""Building and loading the C kernels. Without them, every part takes autograd."""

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
from typing import Any, NamedTuple

import torch

WITHOUT_KERNELS = "tuned, without kernels"
INSTRUCTION_SETS = {
    "AVX2": ("-mavx2", "-mfma"),
    "AVX512": ("-mavx512f", "-mfma"),
    "AVX512_BF16": ("-mavx512f", "-mfma", "-mavx512bw", "-mavx512bf16"),
}
_FLAGS = ("-O2", "-fno-math-errno", "-fno-strict-aliasing", "-fvisibility=protected", "-shared", "-fPIC")
_FILES = sorted(Path(__file__).with_name("kernels").glob("*.[ch]"))
_withheld = False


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
    loaded.prepare(ctypes.py_object(torch.Tensor.__dlpack_c_exchange_api__))
    return loaded


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ofenet-exp")


class Build(NamedTuple):
    library: ctypes.PyDLL | None = None
    trouble: str | None = None  # for users, where the processor could run the kernels but there are none


def own_instructions() -> str:
    """The widest set that this processor has."""
    name = torch.backends.cpu.get_cpu_capability()
    return f"{name}_BF16" if name == "AVX512" and torch.cpu._is_avx512_bf16_supported() else name


@functools.cache
def build(instructions: str | None = None) -> Build:
    instructions = instructions or own_instructions()
    if instructions not in INSTRUCTION_SETS or os.environ.get("OFENET_NO_KERNELS"):
        return Build()
    try:
        with contextlib.suppress(OSError):  # a home that is full or read-only; any other cause recurs below
            return Build(_load(_compile(_cache(), instructions)))
        with tempfile.TemporaryDirectory() as folder:
            return Build(_load(_compile(Path(folder), instructions)))
    except (OSError, subprocess.SubprocessError) as error:
        plainer = instructions.removesuffix("_BF16")  # which an older compiler knows
        return Build(trouble=_explain(error, instructions)) if plainer == instructions else build(plainer)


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
            if not instructions.endswith("_BF16"):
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


class _Kernels:
    """By name, each as a function of one tuple: its numbers, and then its tensors."""

    def __getattr__(self, name: str) -> Callable[[tuple[Any, ...]], None]:
        kernel = getattr(build().library, name)
        kernel.argtypes, kernel.restype = [ctypes.py_object], None
        setattr(self, name, kernel)
        return kernel


kernels = _Kernels()


class Packed:
    """Kernels' calls, whose tensors are read once. Reading them costs as much as a small product."""

    def __init__(self) -> None:
        self._repeat: Any = build().library["repeat"]  # type: ignore[index]
        self._repeat.argtypes, self._repeat.restype = [ctypes.c_char_p, ctypes.c_ssize_t], None
        self._bytes, self._arguments = b"", list[Any]()  # these keep the memory

    def add(self, kernel: Any, arguments: tuple[Any, ...]) -> bool:
        """Whether the call could be packed."""
        pack = getattr(build().library, f"{kernel.__name__}_packed")
        pack.argtypes, pack.restype = [ctypes.py_object], ctypes.py_object
        self._bytes += (packed := pack(arguments))
        self._arguments.append(arguments)
        return bool(packed)

    def __call__(self) -> None:
        self._repeat(self._bytes, len(self._bytes))
