"""What a job asks SLURM for, given the settings and the runs that it will train."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ofenet_exp.basics.text import size
from ofenet_exp.launchers.machine import GPU_PROCESS_BYTES, PROCESS_BYTES
from ofenet_exp.launchers.plan import PlannedRun
from ofenet_exp.launchers.slurm.settings import Settings

_AS_NAMED = (
    *("partition", "account", "qos", "constraint", "exclude", "comment"),
    *("gres", "gpus_per_task", "cpus_per_gpu", "mem_per_cpu", "mem_per_gpu"),
)
_MEMORY_MARGIN = 1.5
_GIB = 2**30


class Request:
    """All the jobs of one launch ask for the same: enough for the largest runs to share a job."""

    def __init__(self, settings: Settings, runs: Sequence[PlannedRun]) -> None:
        self._settings = settings
        self._devices = sorted({run.config["device"] for run in runs})
        packed = settings.runs_per_job
        self._threads = sum(sorted(run.config["threads"] for run in runs)[-packed:])
        self._buffers = sorted(run.checked.memory_bytes() for run in runs)[-packed:]
        self.options = self._options()

    def _options(self) -> dict[str, Any]:
        """Under sbatch's names. A key that is `auto` gives way to any other that asks for the same."""
        settings = self._settings
        options = {key.replace("_", "-"): v for key in _AS_NAMED if (v := getattr(settings, key))}
        options = {key: ",".join(v) if isinstance(v, list) else v for key, v in options.items()}
        options.update(settings.extra_options)

        gpus, cpus, memory = settings.gpus_per_node, settings.cpus_per_task, settings.mem_gb
        if gpus == "auto":
            gpus = None if _has_gpus(options) else 1
        if cpus == "auto":
            cpus = None if "cpus-per-gpu" in options else self._threads
        if memory == "auto":
            asked = options.keys() & {"mem-per-cpu", "mem-per-gpu"}
            memory = None if asked else self._memory_gb(on_gpu=bool(gpus) or _has_gpus(options))
        megabytes = memory and f"{math.ceil(memory * 1024)}M"
        sized = {"gpus-per-node": gpus, "cpus-per-task": cpus, "mem": megabytes}
        return {**{key: value for key, value in sized.items() if value}, **options}

    def _memory_gb(self, on_gpu: bool) -> int:
        process = GPU_PROCESS_BYTES if on_gpu and self._devices != ["cpu"] else PROCESS_BYTES
        return math.ceil(_MEMORY_MARGIN * sum(buffer + process for buffer in self._buffers) / _GIB + 0.5)

    @property
    def has_gpus(self) -> bool | None:
        """None where that is left to the cluster, as on one that hands out whole nodes."""
        return _has_gpus(self.options) or (False if self._settings.gpus_per_node == 0 else None)

    def describe(self) -> str:
        shown = {**self.options, "time": self._settings.timeout_min}
        return " ".join(f"--{key}" if value is True else f"--{key}={value}" for key, value in shown.items())

    def problems(self) -> Iterator[str]:
        for device in self._devices:
            if device.startswith("cuda") and self.has_gpus is False:
                yield f"device={device}: launcher.gpus_per_node=0 asks for no GPU. Raise it to 1."
            elif device not in ("auto", "cpu", "cuda", "cuda:0"):
                yield f"device={device}: SLURM chooses each job's GPU. Use device=cuda."
        memory, needed = self._settings.mem_gb, sum(self._buffers)
        if isinstance(memory, int | float) and memory * _GIB < needed:
            yield (
                f"launcher.mem_gb={memory:g}: one job's replay buffers and networks need {size(needed)}. "
                "Raise it, or use launcher.mem_gb=auto."
            )

    def notes(self) -> Iterator[str]:
        if self._devices == ["cpu"] and self.has_gpus:
            yield "device=cpu leaves each job's GPU idle. launcher.gpus_per_node=0 asks for none."
        if isinstance(cpus := self._settings.cpus_per_task, int) and cpus < self._threads:
            yield f"launcher.cpus_per_task={cpus} is fewer than the {self._threads} threads of a job's runs."
        if self._settings.submitit_folder:
            yield "launcher.submitit_folder is ignored: the jobs' files are kept in the sweep's folder."


def _has_gpus(options: dict[str, Any]) -> bool:
    counts = [str(value) for key, value in options.items() if key == "gpus" or key.startswith("gpus-per-")]
    generic = str(options.get("gres", "")).split(",")
    counts += [item for item in generic if item.startswith(("gpu", "shard", "mps"))]
    return any(count.rpartition(":")[2] != "0" for count in counts)
