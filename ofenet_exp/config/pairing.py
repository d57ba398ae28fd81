"""Whether an agent and an extractor can work on a task, and if not, which could."""

import contextlib
import functools
import json
from collections.abc import Callable
from typing import Any

from ofenet_exp.config.classes import target_class
from ofenet_exp.config.compose import Composer
from ofenet_exp.config.keys import KeyChecker
from ofenet_exp.envs.build import MissingExtra, inspect_env
from ofenet_exp.envs.codec import NoImages
from ofenet_exp.errors import UsageError
from ofenet_exp.interfaces import Spaces
from ofenet_exp.runs.folder import Config


class LeftOut(UsageError):
    """A run that cannot work, but that a `glob()` asked for and nobody named."""


def _refuse(run: KeyChecker, group: str, problem: str) -> None:
    if run.draft.globbed & {group, "env"}:
        raise LeftOut(problem)
    run.problems[group] = problem


def _spaces_or_error(env_id: str, kwargs: str, frames: int | None) -> Spaces | UsageError:
    try:
        return inspect_env(env_id, json.loads(kwargs), frames).spaces
    except UsageError as error:
        return error


class Pairing:
    def __init__(self, composer: Composer) -> None:
        self._composer = composer
        self._spaces = functools.cache(_spaces_or_error)

    def check(self, config: Config, frames: int | None, run: KeyChecker) -> Spaces | None:
        """The task's spaces, where it has any that the extractor can read."""
        env_id, choices = config["env"]["id"], run.draft.choices
        spaces = self._spaces(env_id, json.dumps(config["env"]["kwargs"]), frames)
        if isinstance(spaces, NoImages):
            others = self._choices("extractor", lambda kind: not kind.reads_images)
            _refuse(
                run,
                "extractor",
                f"extractor={choices.get('extractor')}: it reads images (a Box of uint8 with 2 or 3 axes), "
                f"and env.id={env_id} gives {spaces}. Choose one of {others}, or wrap the task.",
            )
            return None
        if isinstance(spaces, MissingExtra) and "env" in run.draft.globbed:
            raise LeftOut(str(spaces))
        if isinstance(spaces, UsageError):
            run.problems["env.id"] = str(spaces)
            return None

        def can_act(kind: Any) -> bool:
            return kind.discrete_actions if spaces.discrete else kind.continuous_actions

        if "agent" in config and not can_act(target_class("agent", config["agent"]["_target_"])):
            has, needs = ("discrete", "continuous") if spaces.discrete else ("continuous", "discrete")
            _refuse(
                run,
                "agent",
                f"agent={choices.get('agent')}: it needs {needs} actions, and env.id={env_id} has {has} "
                f"ones. Choose one of {self._choices('agent', can_act)}, or a {needs} task.",
            )
        return spaces

    def _choices(self, group: str, fits: Callable[[Any], bool]) -> str:
        fitting = []
        for option in self._composer.options(group):
            # A broken file matters only to those who choose it.
            with contextlib.suppress(UsageError, KeyError):
                section = self._composer.compose((f"{group}={option}",))[0][group]
                if fits(target_class(group, str(section["_target_"]))):
                    fitting.append(option)
        return ", ".join(fitting)
