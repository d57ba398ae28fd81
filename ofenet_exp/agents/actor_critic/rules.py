"""What the planner asks of an actor-critic's settings. A user's subclass may lack any of the newer ones."""

from typing import Any

from ofenet_exp.interfaces import Settings, Spaces
from ofenet_exp.nets.choices import HEADS
from ofenet_exp.nets.footprint import mlp_bytes
from ofenet_exp.nets.heads import Categorical

USUAL_BOUND = 5.0
_WITH_BLOCKS = ("residual", "hyperspherical")


def reward_scaling(chosen: str, head: str) -> str:
    """Fixed atoms suit only returns of a known size."""
    kind: Any = HEADS.named(head) if chosen == "auto" else None
    return chosen if kind is None else "bounded" if issubclass(kind, Categorical) else "none"


def _network(settings: Settings, key: str) -> str:
    return name if isinstance(name := settings.get(key), str) else "mlp"


def check(settings: Settings, spaces: Spaces) -> dict[str, str]:
    problems, critic, count = {}, _network(settings, "critic"), settings.get("n_critics")
    if count and (settings.get("n_target_critics") or 0) > count:
        problems["n_target_critics"] = (
            f"M cannot exceed N, and agent.n_critics={count}. "
            "Lower agent.n_target_critics or raise agent.n_critics."
        )
    for key, off in (("dropout", 0), ("layer_norm", "false")):
        if critic != "mlp" and settings.get(key):
            problems[key] = f"only agent.critic=mlp has it, and this is {critic}. Add agent.{key}={off}."
    if settings.get("target") == "value" and settings.get("head", "scalar") != "scalar":
        problems["target"] = "a value network gives only a mean. Add agent.head=scalar, or use copy."
    if settings.get("batch_size") == 1 and {critic, _network(settings, "actor")} != {"mlp"}:
        problems["batch_size"] = "a network that may have batch norm needs 2 or more. Raise it."
    return problems


def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
    """Settings that do nothing get one value, so that arms that differ only in them are one."""
    values: dict[str, Any] = {"tau": 0.005} if settings.get("target") == "joint" else {}
    values |= {} if settings.get("decay_steps") else {"decay": "linear", "final_lr_share": 0.02}
    if scaling := settings.get("normalize_rewards"):
        values["normalize_rewards"] = reward_scaling(scaling, settings.get("head", "scalar"))
    return {key: value for key, value in values.items() if key in settings}


def network_bytes(settings: Settings, spaces: Spaces, features: int) -> int:
    rows = settings["batch_size"] * (
        4 if settings["target"] in ("joint", "both") else 1
    )  # both ends, and norms

    def bytes_of(network: str, hidden: list[int]) -> int:
        blocks = [hidden[0], *(width for each in hidden for width in (4 * each, hidden[0]))]
        widths = blocks if network in _WITH_BLOCKS else hidden
        return mlp_bytes([features + spaces.action_size, *widths], rows)

    encoded = 8 * settings["utd"] * settings["batch_size"] * (features + sum(settings["hidden"]))
    critic = bytes_of(settings["critic"], settings["critic_hidden"] or settings["hidden"])
    return settings["n_critics"] * critic + bytes_of(settings["actor"], settings["hidden"]) + encoded
