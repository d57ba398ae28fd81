"""policy.safetensors: the weights, and a description in JSON of the networks and the spaces."""

import functools
import json
import operator
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs.files import FORMAT, check_format
from ofenet_exp.runs.folder import Damage, Run
from ofenet_exp.runs.state_file import Damaged, check_seal, metadata_in, write_sealed

# One metadata key, because safetensors orders several differently in each process.
_KEY = "ofenet_exp"
_LABEL = rb"{\"checksum\": \""


class UnusablePolicy(UsageError):
    def __init__(self, cause: str, remedy: str = "Launching the run again rewrites it") -> None:
        self.damage = Damage(cause, mendable=True, remedy=remedy)
        super().__init__(f"{self.damage}.")


PLAIN_STATE = "(plain attributes)"  # among the weights


def write_policy(path: Path, description: dict[str, Any], weights: dict[str, Tensor], step: int) -> None:
    unsealed = {"checksum": "00000000"}  # it comes first, and a loaded description has an old one
    text = json.dumps(unsealed | description | unsealed | {"format": FORMAT, "step": step})
    write_sealed(path, safetensors.torch.save(weights, {_KEY: text}), _LABEL)


def policy_path(run_or_file: str | os.PathLike[str]) -> Path:
    path = Path(run_or_file)
    path = Run(path).policy_path if path.is_dir() else path
    if not path.is_file():
        raise UnusablePolicy(
            f"There is no {path}", "Give a policy file, or the folder (.../seed0) of an evaluated run"
        )
    return path


def read_policy(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    return _parse(path, path.read_bytes())


def _parse(path: Path, content: bytes) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        weights = safetensors.torch.load(content)
        description = json.loads(metadata_in(content)[_KEY])
        if description["format"] in range(2, FORMAT + 1) or "checksum" in description:
            check_seal(path, content, _LABEL)
        check_format(description["format"], path)
        _check_keys(description)
    except (safetensors.SafetensorError, Damaged, KeyError, TypeError, json.JSONDecodeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).removeprefix(f"{path} ")
        raise UnusablePolicy(f"{path} is damaged, or is not a run's policy.safetensors ({cause})") from None
    return description, weights


def _check_keys(description: Mapping[str, Any]) -> None:
    """For format 1, which has no checksum."""
    for key in (
        "seed",
        "eval_episodes",
        "step",
        "spaces",
        "env.id",
        "env.kwargs",
        "extractor.class",
        "extractor.arguments",
    ):
        functools.reduce(operator.getitem, key.split("."), description)


def policy_checksum(content: bytes) -> int:
    return zlib.crc32(content)


def read_policy_of(run: Run) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """It also checks that the file is the one with which its run finished."""
    status, path = run.recorded_status(), policy_path(run.path)
    description, weights = _parse(path, content := path.read_bytes())
    expected = (status.get("checksums") or {}).get("policy")
    swapped = status["state"] == "finished" and expected not in (None, policy_checksum(content))
    if swapped or description["seed"] != status.get("owner", {}).get("seed", description["seed"]):
        raise UnusablePolicy(f"{path} is the policy of another run", "Launching this run again rewrites it")
    return description, weights
