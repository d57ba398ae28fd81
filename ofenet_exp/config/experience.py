"""Checks `agent.prior_data`, `agent.prior_share` and `agent.hindsight`, which no constructor takes.

A run's settings hold them only where they act, so arms that differ in one that does nothing are one.
"""

import collections
import contextlib
import functools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from ofenet_exp.agents.off_policy import OffPolicy
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.buffers.mixed import MixedBuffer
from ofenet_exp.config.classes import class_of
from ofenet_exp.config.keys import KeyChecker
from ofenet_exp.config.schema import Text
from ofenet_exp.config.signatures import coerce
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.isolated import instance_of
from ofenet_exp.envs.rewards import wrappers_passed_by
from ofenet_exp.envs.task import Task
from ofenet_exp.interfaces import Fraction
from ofenet_exp.runs.folder import Config, Run
from ofenet_exp.runs.identity import BY_TASK, show
from ofenet_exp.training.assemble import EXPERIENCE, blueprint_of, has_own_setting
from ofenet_exp.training.data.prior import CHANGED, Reading, locate, open_data
from ofenet_exp.training.data.run_buffer import INSTEAD, shaping_of
from ofenet_exp.training.data.steps import Data
from ofenet_exp.training.goals import try_goals

_TYPES: dict[str, Any] = {
    "prior_data": Text,
    "prior_share": Fraction,
    "hindsight": Literal["none", "future", "final", "episode"],
    "pretrained": Text,
}
_USUAL_SHARE = 0.5


def take_keys(settings: dict[str, Any], run: KeyChecker) -> dict[str, Any]:
    """Out of the agent's settings, with those that are switched off left out."""
    try:
        kind = class_of("agent", settings)
    except (UsageError, KeyError):  # that is reported with the other keys
        kind = OffPolicy
    asked = {}
    for key, annotation in _TYPES.items():
        if has_own_setting(kind, key) or (value := settings["agent"].pop(key, None)) is None:
            continue
        try:
            asked[key] = value if run.draft.is_stored else coerce(value, annotation)
        except ValueError as reason:
            run.refuse(f"agent.{key}", value, f"{reason}.")
    asked = {key: value for key, value in asked.items() if (key, value) != ("hindsight", "none")}
    if not issubclass(kind, OffPolicy):
        where = f"agent={run.draft.choices.get('agent')}"
        ignored = [key for key in EXPERIENCE if asked.pop(key, None) is not None]
        run.notes += [f"agent.{key} does not apply to {where}, and is ignored there." for key in ignored]
    share = asked.pop("prior_share", None)
    if share and "prior_data" not in asked:
        run.notes.append("There is no agent.prior_data, so the agent learns from its own steps alone.")
    if share == 0:
        asked.pop("prior_data", None)
    return asked | ({"prior_share": share or _USUAL_SHARE} if "prior_data" in asked else {})


def name_sources(config: Config, run: KeyChecker) -> None:
    """An arm goes by its data's name, and a method is the same on tasks that each have their own."""
    origin = config["origin"]
    if "agent.hindsight" in run.draft.typed and "hindsight" not in config["agent"]:
        origin["choices"] |= (
            {"agent.hindsight": "none"} if issubclass(class_of("agent", config), OffPolicy) else {}
        )
    for name in ("prior_data", "pretrained"):
        if not has_own_setting(class_of("agent", config), name) and (source := config["agent"].get(name)):
            key, path = f"agent.{name}", Path(source["path"])
            origin["choices"][key] = (
                f"{Run(path).sweep.name}/{path.name}" if Run(path).exists() else path.name
            )
            origin["typed"] = [typed for typed in origin["typed"] if typed != key]
            origin["general"] |= {key: BY_TASK, f"{key}.digest": BY_TASK}


def _without_version(env_id: str) -> str:
    return re.sub(r"-v\d+$", "", env_id.rpartition(":")[2])


def _check_task(data: Data, config: Config, codec: Codec) -> None:
    """Against what the data says of its own."""
    action, repeat = codec.description["action"], config["env"]["action_repeat"]
    if data.action_bounds and not codec.spaces.discrete:
        theirs, ours = (
            np.reshape(data.action_bounds, (2, -1)),
            np.reshape([action["low"], action["high"]], (2, -1)),
        )
        if theirs.shape == ours.shape and not np.allclose(theirs, ours):
            raise UsageError(
                f"its actions lie between {theirs[0].tolist()} and {theirs[1].tolist()}, and the task's "
                f"between {action['low']} and {action['high']}. If their units are the same, save the steps "
                "as an .npz"
            )
    if data.action_repeat not in (None, repeat):
        raise UsageError(
            f"it has env.action_repeat={data.action_repeat}, and this run has {repeat}. Use the same"
        )
    for key, value in data.shaped_by.items():
        if shaping_of(config).get(key) != value:
            raise UsageError(
                f"its buffer has passed through {key}={show(value)}, and this run lacks that. {INSTEAD}"
            )


def _has_replaced_its_buffer(config: Config, codec: Codec) -> bool:
    blueprint = blueprint_of(config, codec.spaces, torch.device("cpu"))
    return not (blueprint.agent.is_built_in or isinstance(blueprint.build().buffer, MixedBuffer))


class ExperienceChecker:
    """Remembers what it has read and tried, for the other runs of a sweep."""

    def __init__(self) -> None:
        self._known: dict[str, Any] = {}

    def _once(self, key: Any, work: Callable[[], Any]) -> Any:
        if (text := json.dumps(key, default=repr)) not in self._known:
            self._known[text] = work()
        return self._known[text]

    def _with_task(self, task: Task, name: Any, work: Callable[..., Any]) -> Any:
        def on_an_instance() -> Any:
            with contextlib.closing(instance_of(task, 0)) as env:
                return work(env)

        return self._once([task, name], on_an_instance)

    def check(self, asked: dict[str, Any], config: Config, codec: Codec, run: KeyChecker) -> None:
        """It adds them to the config, in the form in which a run stores them."""
        task, agent = Task.of(config["env"]), config["agent"]
        keys = [key for key in ("prior_data", "hindsight") if key in asked]
        if keys and _has_replaced_its_buffer(config, codec):
            raise UsageError(
                f"agent.{keys[0]} acts through the agent's built-in buffer, which {agent['_target_']} "
                "replaces. Keep that buffer, or leave the key out."
            )
        if strategy := asked.get("hindsight"):
            agent["hindsight"] = strategy
            try:
                if task.action_repeat > 1:
                    raise UsageError(
                        "compute_reward gives one step's reward, not a repeat's. Add env.action_repeat=1"
                    )
                self._with_task(task, codec.description, functools.partial(try_goals, codec=codec))
            except UsageError as error:
                run.refuse("agent.hindsight", strategy, f"{error}, or leave hindsight out.")
        if source := asked.get("prior_data"):
            agent["prior_share"] = asked["prior_share"]
            if agent["prior_share"] == 1 and agent.get("prioritized", "priority_exponent" in agent):
                run.refuse(
                    "agent.prior_share", 1, "this agent draws its own steps by priority. Give less than 1."
                )
            try:
                agent["prior_data"] = self._linked(source, config, codec, run)
            except UsageError as error:
                named = source["path"] if run.draft.is_stored else source
                run.refuse("agent.prior_data", named, f"{str(error).rstrip('.')}.")

    def _linked(self, source: Any, config: Config, codec: Codec, run: KeyChecker) -> dict[str, Any]:
        path, task = Path(source["path"]) if run.draft.is_stored else locate(source), Task.of(config["env"])
        data = self._once(path, lambda: open_data(path))

        def digest() -> str:
            collections.deque(reading := Reading(data, codec), maxlen=0)
            return reading.digest

        _check_task(data, config, codec)
        linked = {"path": str(path), "digest": self._once([path, codec.description], digest)}
        if run.draft.is_stored and linked["digest"] != source["digest"]:
            raise UsageError(CHANGED)
        if data.env_id and _without_version(data.env_id) != _without_version(task.id):
            run.lasting_notes.append(f"agent.prior_data is of {data.env_id}, and not of {task.id}.")
        if data.wrappers is not None and show(data.wrappers) != show(list(task.wrappers)):
            run.lasting_notes.append(
                f"agent.prior_data has passed through env.wrappers={show(data.wrappers)}, and this run has "
                f"{show(list(task.wrappers))}. It is not converted, so their units have to be the same."
            )
        if (count := len(task.train_wrappers)) and "env.train_wrappers" not in data.shaped_by:
            names = self._with_task(task, "wrappers", lambda env: env.apply(wrappers_passed_by, count))
            run.lasting_notes += [
                f"agent.prior_data does not pass through {name}, which is no gymnasium.RewardWrapper."
                for name in names
            ]
        return linked | {"transitions": data.count}
