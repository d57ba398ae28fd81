"""The settings that belong to no constructor.

A key that is added here or to a constructor needs a row in `runs/older_runs.py`.
"""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le, Lt, MinLen
from pydantic import AfterValidator, BeforeValidator

from ofenet_exp.interfaces import Count, Many, NotNegative, Rate, Size
from ofenet_exp.tracking.settings import project_name, tag_list


def _folder_name(name: str) -> str:
    if re.search(r"^\.|[/\\]", name) or not name.isprintable() or len(name.encode()) > 200:
        raise ValueError(
            "it should name one folder, in up to 200 bytes, with no slash or leading dot; root= takes a path"
        )
    return name


def _device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ValueError("it should be auto, cpu, cuda or cuda:N")
    return name


def _wrapper(entry: Any) -> Any:
    if not isinstance(entry.get("_target_") if isinstance(entry, dict) else entry, str):
        raise ValueError("each entry should be module.Class, or {_target_: module.Class, KEY: VALUE}")
    return entry


Text = Annotated[str, MinLen(1)]


@dataclass
class TopLevel:
    root: Text
    name: Annotated[Text, AfterValidator(_folder_name)]
    seed: Annotated[Count, Lt(2**63)]
    device: Annotated[str, AfterValidator(_device)] = "auto"
    threads: Annotated[Size, Le(1024)] = 1
    backend: Literal["auto", "autograd", "cuda_graph"] = "auto"
    precision: Literal["float32", "bfloat16"] = "float32"
    deterministic: bool = True
    tf32: bool = False
    dry_run: bool = False
    rerun: Literal["none", "diverged", "damaged", "stale", "all"] = "none"
    edits: Literal["ask", "harmless"] = "ask"
    tensorboard: bool = False


@dataclass
class Env:
    id: Text
    kwargs: dict[str, Any]
    num_envs: Annotated[Size, Le(4096)] = 1
    name: Text | None = None
    eval_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[Annotated[Any, AfterValidator(_wrapper)]] = ()  # type: ignore[assignment]
    train_wrappers: list[Annotated[Any, AfterValidator(_wrapper)]] = ()  # type: ignore[assignment]
    success: Literal["last", "any"] = "last"
    replace_limit: bool | Literal["auto"] = "auto"
    action_repeat: Many = 1
    action_masks: bool | Literal["auto"] = "auto"
    isolation: Literal["auto", "turns", "none"] = "auto"
    api: Literal["gymnasium", "pettingzoo", "vector"] = "gymnasium"


@dataclass
class Train:
    steps: Annotated[Size, Le(10**12)]
    random_steps: Count
    eval_every: Size
    checkpoint_every: Size
    eval_episodes: Many = 10
    log_every: Size = 1000
    eval_actions: Literal["deterministic", "sampled"] = "deterministic"


@dataclass
class Wandb:
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    project: Annotated[Text, AfterValidator(project_name)] = "ofenet-exp"
    entity: Text | None = None
    tags: Annotated[list[str], BeforeValidator(tag_list)] = ()  # type: ignore[assignment]
    notes: str | None = None


PLAIN_SECTIONS: dict[str, type] = {"env": Env, "train": Train, "wandb": Wandb}

_Decay = Annotated[float, Ge(0), Lt(1)]
# torch's own annotations carry no bounds.
OPTIMIZER_TYPES: dict[str, Any] = {
    "lr": Rate,
    "betas": tuple[_Decay, _Decay],
    "eps": NotNegative,
    "weight_decay": NotNegative,
    "momentum": NotNegative,
    "alpha": NotNegative,
}
