"""A task's settings, and building it with its wrappers."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import gymnasium as gym

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.envs.build import ENVPOOL, is_known, make_env_or_explain
from ofenet_exp.envs.limits import LIMIT, Relimited, lengthened
from ofenet_exp.envs.named_wrappers import Wrapper, foreign_targets, wrap
from ofenet_exp.envs.parallel import PETTINGZOO, is_mpe, joint_env, make_parallel_env
from ofenet_exp.envs.vector import VECTOR, Batched, OneRow
from ofenet_exp.envs.vector_build import make_simulator
from ofenet_exp.envs.wrappers import ActionRepeat, LastingSuccess, WithMask


@dataclasses.dataclass(frozen=True)
class Task:
    id: str
    kwargs: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    wrappers: Sequence[Wrapper] = ()
    action_repeat: int = 1
    action_masks: bool = False
    isolation: str = "auto"
    api: str = "gymnasium"
    train_wrappers: Sequence[Wrapper] = ()
    success: str = "last"
    replace_limit: bool = False
    rows: int | None = None  # of a batched simulator. Without it, one row stands as an ordinary task.

    @classmethod
    def of(cls, env: Mapping[str, Any], evaluation: bool = False) -> Self:
        """From a run's `env` settings, or from a policy's description."""
        given: dict[str, Any] = {
            field.name: env[field.name] for field in dataclasses.fields(cls) if field.name in env
        }
        given["kwargs"] = {**env["kwargs"], **(env.get("eval_kwargs", {}) if evaluation else {})}
        given["train_wrappers"] = () if evaluation else env.get("train_wrappers", ())
        return cls(**given)

    def settings(self) -> dict[str, Any]:
        """The id, the arguments, and whatever else is not at its default."""
        plain = Task(self.id, wrappers=[])
        own = dataclasses.replace(self, wrappers=list(self.wrappers))
        return {k: v for k, v in vars(own).items() if k in ("id", "kwargs") or v != getattr(plain, k)}

    @property
    def all_wrappers(self) -> list[Wrapper]:
        return [*self.wrappers, *self.train_wrappers]

    @property
    def foreign_wrappers(self) -> list[str]:
        return [name for entry in self.all_wrappers for name in foreign_targets(entry)]

    @property
    def foreign_module(self) -> str:
        """The one that its id would import, unless that is a simulator of ours."""
        if self.api == PETTINGZOO:
            return "" if is_mpe(self.id) else self.id
        return "" if self.id.startswith(ENVPOOL) else self.id.rpartition(":")[0]

    @property
    def needs_own_process(self) -> bool:
        known = is_mpe(self.id) if self.api == PETTINGZOO else is_known(self.id)
        return self.isolation != "none" and not (known and not self.foreign_wrappers)

    @property
    def wrapper_limits(self) -> list[int]:
        entries = (entry for entry in self.all_wrappers if isinstance(entry, Mapping))
        limits = (entry.get(LIMIT) for entry in entries if entry["_target_"].endswith("TimeLimit"))
        return [limit for limit in limits if isinstance(limit, int)]

    @property
    def asked_limit(self) -> int | None:
        """The time limit that the settings give, in the agent's decisions."""
        own = [-(-limit // self.action_repeat)] if (limit := self.limit_in_kwargs) else []
        return min([*own, *self.wrapper_limits], default=None)

    @property
    def limit_in_kwargs(self) -> int | None:
        return limit if isinstance(limit := self.kwargs.get(LIMIT), int) and limit > 0 else None

    def make(self) -> gym.Env:
        passes_limit_on = self.replace_limit and self.limit_in_kwargs is not None
        if self.api == PETTINGZOO:
            parallel, passed = make_parallel_env(self.id, self.kwargs, passes_limit_on)
            parallel = self._wrapped(parallel, object)
            team = joint_env(self.id, parallel, self.kwargs, self.action_repeat, self.action_masks)
            return self._judged(Relimited(team) if passed else team)
        if self.api == VECTOR:
            return self._make_batched()
        env = make_env_or_explain(self.id, self.kwargs, passes_limit_on)
        if self.replace_limit and self.asked_limit:
            env = lengthened(env, self.limit_in_kwargs or self.asked_limit * self.action_repeat)
        env = ActionRepeat(self._judged(env), self.action_repeat) if self.action_repeat > 1 else env
        env = self._judged(self._wrapped(env, gym.Env))
        return WithMask(env) if self.action_masks else env

    def _make_batched(self) -> gym.Env:
        if self.action_repeat > 1:
            raise UsageError(
                "env.action_repeat: a batched simulator's rows cannot wait for each other. Give its own "
                "argument for the repeat in env.kwargs."
            )
        simulator = make_simulator(self.id, self.kwargs, self.rows or 1)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(simulator.close)
            batched = Batched(self.id, self._wrapped(simulator, gym.vector.VectorEnv), self.rows or 1)
            on_failure.pop_all()
        return batched if self.rows else self._judged(OneRow(batched))

    def _wrapped(self, env: Any, kind: type) -> Any:
        for key in ("wrappers", "train_wrappers"):
            for entry in getattr(self, key):
                env = wrap(env, entry, f"env.{key}", kind)
        return env

    def _judged(self, env: gym.Env) -> gym.Env:
        return LastingSuccess(env) if self.success == "any" else env
