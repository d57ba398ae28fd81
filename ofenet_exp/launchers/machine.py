"""This machine's cores, memory and GPUs."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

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
        memory = psutil.virtual_memory().total
        # A container has limits of its own, or the word "max".
        with contextlib.suppress(OSError, ValueError):
            memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
            cores = max(1, min(cores, quota // period))
        # The count alone includes GPUs whose driver is too old for this torch.
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",") if visible else map(str, range(count))
        return cls(cores, memory, tuple(name.strip() for name in names)[:count])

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
