"""OFENet + REDQ experiments. docs/extending.md lists the public Python surface."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ofenet_exp.training.policy_file import load_policy

__all__ = ["load_policy"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `ofenet status` and `--help` do not wait for torch.
    if name == "load_policy":
        from ofenet_exp.training.policy_file import load_policy

        return load_policy
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
