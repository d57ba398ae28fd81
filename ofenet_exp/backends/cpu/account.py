"""Which parts of a tuned agent are fast, for its status and for the launch."""

import functools

from torch import nn

from ofenet_exp.backends.cpu.descent import KernelOptimizer
from ofenet_exp.backends.cpu.forms import NoForm, layers_of
from ofenet_exp.backends.cpu.replay.methods import Replayed
from ofenet_exp.basics.owners import is_users
from ofenet_exp.nets.ensemble import Members


def _by_speed(module: nn.Module, name: str) -> tuple[list[str], list[str]]:
    """The largest parts that are fast, and those that are not and have weights or a user's code."""
    try:
        return [name] * bool(layers_of(module)), []
    except NoForm:
        prefix = f"{name}." * bool(name)
    optimizers = {key: part for key, part in vars(module).items() if isinstance(part, KernelOptimizer)}
    fast = [prefix + key for key, part in optimizers.items() if part.uses_kernel]
    slow = [prefix + key for key, part in optimizers.items() if not part.uses_kernel]
    has_own_work = is_users(module.forward) or is_users(getattr(module, "loss", nn.Module))
    slow += [name] * bool(name and (has_own_work or is_users(getattr(module, "encode", nn.Module))))
    slow += [prefix + key for key, _ in module.named_parameters(recurse=False) if name and name not in slow]
    for key, child in [("*", module[0])] if isinstance(module, Members) else module.named_children():
        found = _by_speed(child, prefix + key)
        fast, slow = fast + found[0], slow + found[1]
    return (fast, slow) if not name or (fast and slow) else ([name] * bool(fast), [name] * bool(slow))


class Account:
    """Asked once a second, so it walks the agent again only when an optimiser has left its kernel."""

    def __init__(self, agent: nn.Module) -> None:
        attributes = {
            f"{prefix}.{name}".lstrip("."): value
            for prefix, module in agent.named_modules()
            for name, value in vars(module).items()
        }
        self._methods = {name: each for name, each in attributes.items() if isinstance(each, Replayed)}
        self._optimizers = [each for each in attributes.values() if isinstance(each, KernelOptimizer)]
        self._walk = functools.cache(lambda _on_kernels: _by_speed(agent, ""))

    def now(self) -> dict[str, list[str]]:
        fast, slow = self._walk(tuple(each.uses_kernel for each in self._optimizers))
        replayed = [name for name, method in self._methods.items() if method.is_taped]
        return {"fast": fast, "autograd": slow, "replayed": replayed}
