"""Stand-ins for a CUDA build of torch, for `nvidia-smi`, and for the variables of a SLURM job."""

import os
import warnings

import torch

from ofenet_exp.launchers import gpu_support

V100, A100, L40, B200 = ("Tesla V100", (7, 0)), ("A100", (8, 0)), ("L40", (8, 9)), ("B200", (10, 0))
# The oldest driver and the architectures of each wheel; the latter as `torch.cuda` tabulates them.
WHEELS = {
    "12.6": (525, "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"),
    "13.0": (580, "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120"),
    None: (0, ""),
}


def command(folder, name, body):
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)


class Node:
    """At first it has no GPU, no job, and nothing on the PATH."""

    def __init__(self, folder, monkeypatch):
        self.bin, self._patch = folder / "bin", monkeypatch
        self.bin.mkdir()
        monkeypatch.setenv("PATH", str(self.bin))
        for name in [name for name in os.environ if name.startswith(("SLURM_", "CUDA_VISIBLE"))]:
            monkeypatch.delenv(name)
        self.install()

    def set(self, **variables):
        for name, value in variables.items():
            self._patch.setenv(name, str(value))

    def job(self, **variables):
        self.set(SLURM_JOB_ID=7, **{f"SLURM_{name}": value for name, value in variables.items()})

    def install(self, *gpus, cuda="13.0", driver="580.65.06", archs=None):
        oldest, built = WHEELS[cuda]

        def shown():
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            if visible is None:
                return gpus
            return [gpus[int(name)] for name in visible.split(",") if name.isdigit()]

        def is_available():
            if cuda and gpus and int(driver.partition(".")[0]) < oldest:
                warnings.warn(
                    "CUDA initialization: The NVIDIA driver on your system is too old", stacklevel=2
                )
                return False
            return bool(cuda and shown())

        for name, stand_in in {
            "is_available": is_available,
            "device_count": lambda: len(shown()) if cuda else 0,  # from NVML, whatever the driver's age
            "get_arch_list": (archs or built).split,
            "get_device_name": lambda index: shown()[index][0],
            "get_device_capability": lambda index: shown()[index][1],
        }.items():
            self._patch.setattr(torch.cuda, name, stand_in)
        self._patch.setattr(torch.version, "cuda", cuda)
        self._patch.setattr(torch, "__version__", f"2.13.0+{'cu' + cuda.replace('.', '') if cuda else 'cpu'}")
        if gpus:
            capabilities = "".join(f"echo {major}.{minor};" for _, (major, minor) in gpus)
            if int(driver.partition(".")[0]) < 510:
                capabilities = """echo 'Field "compute_cap" is not a valid field to query.'; exit 2;"""
            versions = f"echo {driver};" * len(gpus)
            self.smi(f"case $1 in *=driver_version) {versions}; *=compute_cap) {capabilities}; esac")
        gpu_support._ask_driver.cache_clear()

    def smi(self, body):
        command(self.bin, "nvidia-smi", body)


def node(folder, monkeypatch):
    """The body of a fixture."""
    yield Node(folder, monkeypatch)
    gpu_support._ask_driver.cache_clear()
