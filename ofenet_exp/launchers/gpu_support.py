"""Whether this build of torch can use this machine's GPUs, and if not, which build can."""

import functools
import os
import re
import subprocess
import warnings
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch

Capability = tuple[int, int]
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}  # by CUDA's major version
_SMI_SECONDS = 20


class _Wheel(NamedTuple):
    tag: str
    driver: int
    oldest: Capability
    newest_major: int


_WHEELS = (
    _Wheel("cu126", _OLDEST_DRIVER[12], (5, 0), 9),
    _Wheel("cu130", _OLDEST_DRIVER[13], (7, 5), 12),
)


class Trouble(NamedTuple):
    kind: Literal["no kernels", "driver", "cpu build"]
    text: str  # the cause and the remedy, without a last full stop
    gpu: str | None = None  # for "no kernels", as CUDA_VISIBLE_DEVICES names it


def visible_gpus() -> tuple[str, ...]:
    """Those that torch sees, in its order, as CUDA_VISIBLE_DEVICES names them."""
    with warnings.catch_warnings(action="ignore"):  # of the driver, which `diagnose` explains
        # The count alone includes GPUs whose driver is too old for this torch.
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else map(str, range(count))
    return tuple(name.strip() for name in names)[:count]


@functools.cache
def _ask_driver(field: str) -> list[str]:
    """One answer for each GPU, and none where there is no GPU or no driver."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, input=b"", capture_output=True, timeout=_SMI_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return []
    said = done.stdout.decode(errors="replace")
    if done.returncode and "version mismatch" in said:  # the driver was updated under a running kernel
        return ["mismatch"]
    return [] if done.returncode else re.findall(r"^\d+\.[\d.]+", said, re.MULTILINE)


def _driver() -> str | None:
    return next(iter(_ask_driver("driver_version")), None)


def _major(version: str) -> int:
    return int(version.partition(".")[0])


def _runs_on(arch: str, capability: Capability) -> bool:
    """Machine code (`sm_86`) runs within its major version, and PTX (`compute_86`) on anything newer."""
    if not (match := re.fullmatch(r"(sm|compute)_(\d+)(\d)([af]?)", arch)):
        return True  # a form that is unknown here is no reason to refuse a GPU
    kind, built, variant = match[1], (int(match[2]), int(match[3])), match[4]
    if variant == "a":
        return capability == built
    return capability >= built and (capability[0] == built[0] or (kind == "compute" and not variant))


def _remedy(capabilities: Sequence[Capability]) -> str:
    for wheel in _WHEELS:
        if all(wheel.oldest <= one and one[0] <= wheel.newest_major for one in capabilities):
            break
    else:
        return "Build torch for this GPU, or use another one"
    steps, driver = [], _driver()
    if driver and driver != "mismatch" and _major(driver) < wheel.driver:
        steps.append(f"have the driver updated to {wheel.driver} or later")
    if not steps or _major(torch.version.cuda or "0") != int(wheel.tag[2:4]):
        version = str(torch.__version__).partition("+")[0]
        steps.append(
            f"install the {wheel.tag} wheel: pip install torch=={version}+{wheel.tag} "
            f"--index-url https://download.pytorch.org/whl/{wheel.tag}"
        )
    return f"To use it, {', and '.join(steps)}"


def _without_kernels(gpus: Sequence[str]) -> list[Trouble]:
    archs, found = torch.cuda.get_arch_list(), []
    for index, gpu in enumerate(gpus if archs else ()):
        capability = torch.cuda.get_device_capability(index)
        if not any(_runs_on(arch, capability) for arch in archs):
            text = (
                f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)}, of "
                f"compute capability {capability[0]}.{capability[1]}; it has {' '.join(archs)}. "
            )
            found.append(Trouble("no kernels", text + _remedy([capability]), gpu))
    return found


def _unseen(said: str) -> list[Trouble]:
    """Why torch sees no GPU, if the driver has one."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip()
    if not re.match(r"\d|GPU-|MIG-", first) or not (driver := _driver()):  # hidden on purpose, or absent
        return []
    if driver == "mismatch":
        return [Trouble("driver", "NVIDIA's driver and its library differ in version. Restart the machine")]
    listed = [text.split(".") for text in _ask_driver("compute_cap")]  # an old driver does not say
    capabilities = [(int(parts[0]), int(parts[1])) for parts in listed]
    build, cuda = f"torch {torch.__version__}", torch.version.cuda
    if not cuda:
        text = f"{build} is built without CUDA, and this machine has a GPU. {_remedy(capabilities)}"
        return [Trouble("cpu build", text)]
    if _major(driver) < (needed := _OLDEST_DRIVER.get(_major(cuda), 0)):
        text = f"{build} is for CUDA {cuda}, which needs driver {needed}, and this machine has {driver}. "
        return [Trouble("driver", text + _remedy(capabilities))]
    text = (
        f"{build} cannot start CUDA {cuda} on driver {driver}{said and f' ({said})'}. Check "
        "CUDA_VISIBLE_DEVICES and LD_LIBRARY_PATH, and that a container is given the GPU"
    )
    return [Trouble("driver", text)]


def diagnose() -> list[Trouble]:
    """Empty if torch can use every GPU that it is shown, or if there is none."""
    if torch.version.hip:
        return []
    if not (gpus := visible_gpus()):
        return _unseen("")
    try:
        with warnings.catch_warnings(action="ignore"):  # torch's own words for the same thing
            return _without_kernels(gpus) if torch.version.cuda else []
    except RuntimeError as error:  # CUDA starts only now
        return _unseen(" ".join(str(error).split())[:200])
