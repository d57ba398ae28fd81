"""The cores, memory and GPUs that this process may use."""

import os
from dataclasses import dataclass

import psutil

from ofenet_exp.launchers import allocation, cgroups
from ofenet_exp.launchers.gpu_support import visible_gpus

# An interpreter with torch, a simulator and the networks.
PROCESS_BYTES = 600_000_000
GPU_PROCESS_BYTES = 2_000_000_000
RUNS_PER_GPU = 4


@dataclass(frozen=True)
class Machine:
    cores: int
    memory: int
    gpus: tuple[str, ...]  # as CUDA_VISIBLE_DEVICES names them

    @classmethod
    def here(cls) -> "Machine":
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        cores = min([cores, *cgroups.core_limits(), *allocation.core_limits()])
        memory = min([psutil.virtual_memory().total, *cgroups.memory_limits(), *allocation.memory_limits()])
        return cls(cores, memory, allocation.own_gpus(visible_gpus()))

    def gpus_for(self, device: str) -> tuple[str, ...]:
        """Those that a run with this `device` setting may take; none means the CPU."""
        if device.startswith("cuda:"):
            index = int(device.removeprefix("cuda:"))
            return self.gpus[index : index + 1]
        return () if device == "cpu" else self.gpus

    def runs_that_fit(self, threads: int, storage_bytes: int, device: str) -> int:
        gpus = self.gpus_for(device)
        run_bytes = storage_bytes + (GPU_PROCESS_BYTES if gpus else PROCESS_BYTES)
        limits = [self.cores // threads, int(0.9 * self.memory) // run_bytes]
        return max(1, min([*limits, RUNS_PER_GPU * len(gpus)] if gpus else limits))
