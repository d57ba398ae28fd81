"""The `launcher.*` keys for SLURM, under the names of Hydra's submitit plugin."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le
from pydantic import AfterValidator

from ofenet_exp.interfaces import Count, Rate, Size


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it should be one line, without control characters")
    return text


Line = Annotated[str, AfterValidator(_one_line)]
Auto = Literal["auto"]

# sbatch options that the launcher needs for itself, and what to do instead.
_RESERVED = {
    "time": "Set launcher.timeout_min",
    "signal": "Set launcher.signal_delay_s",
    "job-name": "Set launcher.name",
    "array": "Set launcher.array_parallelism to limit the jobs at once",
    "wait": "Set launcher.wait",
    **dict.fromkeys(("output", "error", "open-mode"), "Remove it: the logs are kept in the sweep's folder"),
    **dict.fromkeys(("nodes", "ntasks", "ntasks-per-node"), "Set launcher.runs_per_job to pack runs"),
    "clusters": "Set SBATCH_CLUSTERS in your shell",
    **dict.fromkeys(("chdir", "no-requeue", "parsable", "quiet", "test-only", "wrap"), "Remove it"),
}


@dataclass(kw_only=True)
class Settings:
    wait: bool = False
    runs_per_job: Size = 1

    partition: Line | list[Line] | None = None
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    exclude: Line | list[Line] | None = None
    name: Line | None = None
    comment: Line | None = None

    gpus_per_node: Count | Auto | None = "auto"
    gpus_per_task: Count | None = None
    gres: Line | None = None
    cpus_per_task: Size | Auto | None = "auto"
    cpus_per_gpu: Size | None = None
    mem_gb: Rate | Auto | None = "auto"
    mem_per_cpu: Line | None = None
    mem_per_gpu: Line | None = None

    timeout_min: Size = 60
    signal_delay_s: Annotated[int, Ge(5), Le(65535)] = 120
    max_num_timeout: Count = 3
    array_parallelism: Size = 256

    setup: str | list[str] | None = None
    python: Line | None = None
    srun_args: list[str] | None = None
    additional_parameters: dict[str, Any] | None = None

    # Accepted because files written for Hydra's plugin have them.
    nodes: Literal[1] = 1
    tasks_per_node: Literal[1] = 1
    stderr_to_stdout: bool = True
    submitit_folder: str | None = None

    @property
    def extra_options(self) -> dict[str, Any]:
        """`additional_parameters` as sbatch spells them."""
        given = {k.lstrip("-").replace("_", "-"): v for k, v in (self.additional_parameters or {}).items()}
        return {key: value for key, value in given.items() if value is not None and value is not False}

    def problems(self) -> Iterator[str]:
        if self.timeout_min * 60 <= self.signal_delay_s:
            yield (
                f"launcher.timeout_min={self.timeout_min}: a job is told to stop launcher.signal_delay_s="
                f"{self.signal_delay_s} seconds before its limit, which leaves no time to train. "
                "Raise the first or lower the second."
            )
        for option, value in self.extra_options.items():
            key = f"launcher.additional_parameters.{option}"
            if option in _RESERVED:
                yield f"{key}: the launcher controls this option. {_RESERVED[option]}."
            elif not re.fullmatch(r"[a-z][a-z0-9-]+", option):
                yield f"{key!r}: this is no option's name. Give sbatch's long name, such as mail-type."
            elif isinstance(value, dict | list) or not str(value).isprintable():
                yield f"{key}: it should be one line of text, a number, or true. Write a list as 'a,b'."
