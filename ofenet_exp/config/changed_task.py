"""A policy's task with other settings, for `ofenet eval RUN env.kwargs.NAME=VALUE`."""

import copy
import dataclasses
import typing
from collections.abc import Sequence

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config import dotted_keys
from ofenet_exp.config.compose import Composer
from ofenet_exp.config.overrides import Axis, parse
from ofenet_exp.config.schema import Env
from ofenet_exp.config.signatures import coerce
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.envs.limits import LIMIT
from ofenet_exp.envs.task import Task

_KEYS = ("id", "kwargs", "wrappers", "action_repeat", "success")


def changed_task(task: Task, words: Sequence[str]) -> Task:
    """`task` is the one of the evaluations, so a word also wins over the run's `env.eval_kwargs`."""
    problems: list[str] = []
    env: dotted_keys.Tree = copy.deepcopy({key: getattr(task, key) for key in _KEYS})
    env["wrappers"] = list(env["wrappers"])
    for axis in parse(words, Composer(ConfigSource()), problems).values():
        try:
            _apply(axis, env)
        except ValueError as error:
            problems.append(f"{axis.text}: {str(error).rstrip('.')}.")
    if problems:
        raise UsageError(*problems)
    if isinstance(limit := env["kwargs"].get(LIMIT), float) and limit.is_integer():
        env["kwargs"][LIMIT] = int(limit)
    changed = dataclasses.replace(task, **env)
    if (limit := changed.limit_in_kwargs) != task.limit_in_kwargs and any(
        own * changed.action_repeat < (limit or 0) for own in changed.wrapper_limits
    ):
        raise UsageError(
            f"A TimeLimit in env.wrappers ends the episodes before step {limit}. Give the list without it."
        )
    is_relimited = (changed.id, changed.asked_limit) != (task.id, task.asked_limit)
    return dataclasses.replace(changed, replace_limit=task.replace_limit or is_relimited)


def _apply(axis: Axis, env: dotted_keys.Tree) -> None:
    group, _, key = axis.key.replace("env.eval_kwargs", "env.kwargs").partition(".")
    if group != "env" or (name := key.partition(".")[0]) not in _KEYS:
        raise ValueError(f"only the task can change here, by {', '.join(f'env.{own}' for own in _KEYS)}")
    if axis.sweeps:
        raise ValueError("give one value, and run the command once for each")
    if not axis.deletes:
        dotted_keys.assign(env, key, axis.values[0])
    elif key != name and dotted_keys.has(env, key):
        dotted_keys.delete(env, key)
    else:
        raise ValueError("the task was given no such argument, so there is none to delete")
    env[name] = coerce(env[name], typing.get_type_hints(Env, include_extras=True)[name])
