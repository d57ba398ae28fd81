"""One instance of a task, in this process."""

import sys
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym

from ofenet_exp.envs.build import carries_state_over, resets_completely
from ofenet_exp.envs.limits import Relimited, layers
from ofenet_exp.envs.task import Task
from ofenet_exp.envs.vector import batched_within
from ofenet_exp.envs.wrappers import keeping_statistics, reset_result


class Facts(NamedTuple):
    observation_space: gym.Space
    action_space: gym.Space
    time_limit: int | None
    render_modes: list[str]
    render_fps: float | None
    keeping_statistics: list[str]  # the names of such wrappers
    is_relimited: bool
    resets_late: bool  # whether it is batched, and a row's reset takes a step


def _seed_spaces(env: gym.Env, seed: int) -> None:
    """A task may draw from a space of its own, whose generator `reset` does not seed."""
    parts = (part for e in layers(env) for part in (e.observation_space, e.action_space, *vars(e).values()))
    spaces = {id(part): part for part in parts if isinstance(part, gym.Space)}
    for number, space in enumerate(spaces.values(), 1):
        space.seed(seed + (number << 32))


class Instance:
    """It is built when it is first used, and again after `close`."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self._env: gym.Env | None = None

    @property
    def env(self) -> gym.Env:
        if self._env is None:
            self._env = self.task.make()
        return self._env

    def facts(self) -> Facts:
        env = self.env
        limit = env.spec.max_episode_steps if env.spec else None
        rendering = list(env.metadata.get("render_modes", ())), env.metadata.get("render_fps")
        relimited = any(isinstance(layer, Relimited) for layer in layers(env))
        spaces = env.observation_space, env.action_space
        batched = batched_within(env)
        keeping = keeping_statistics(batched.simulator if batched else env)
        return Facts(*spaces, limit, *rendering, keeping, relimited, bool(batched and batched.resets_late))

    def reset(self, seed: int) -> tuple[Any, Any]:
        if carries_state_over(self.task.id):
            self.forget()
        if self.task.all_wrappers or not resets_completely(self.task.id):
            _seed_spaces(self.env, seed)
        return reset_result(self.env.reset(seed=seed))

    def step(self, action: Any) -> tuple[Any, ...]:
        return self.env.step(action)

    def render(self) -> Any:
        return self.env.render()

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls `function(env, *arguments)` in the task's process."""
        return function(self.env, *arguments)

    def show_subgoal(self, target: dict[int, float]) -> bool:
        """Whether the task will draw it. A wrapper may have changed what the entries mean."""
        if draws := not self.task.all_wrappers and self.env.has_wrapper_attr("show_subgoal"):
            self.env.get_wrapper_attr("show_subgoal")(target)
        return draws

    def forget(self) -> None:
        """After this, nothing depends on the episodes so far."""
        if self.task.isolation != "none" and (self.task.all_wrappers or not resets_completely(self.task.id)):
            self.close()

    def close(self) -> None:
        env, self._env = self._env, None
        try:
            if env is not None:
                env.close()
        except Exception as error:  # the results stand
            problem = "".join(traceback.format_exception_only(error))
            sys.stderr.write(f"warning: the task's close() raised {problem}")
