"""Whether an agent and an extractor can work on a task, and if not, which could."""

import contextlib
from collections.abc import Callable
from typing import Any

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config.classes import target_class
from ofenet_exp.config.compose import Composer
from ofenet_exp.config.keys import KeyChecker
from ofenet_exp.envs.build import MissingExtra
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.observations import NoImages
from ofenet_exp.envs.parallel import PETTINGZOO
from ofenet_exp.envs.task import Task
from ofenet_exp.envs.trial import Trial, try_task
from ofenet_exp.envs.vector import VECTOR
from ofenet_exp.interfaces import Spaces
from ofenet_exp.interfaces.teams import TeamSpaces
from ofenet_exp.runs.folder import Config
from ofenet_exp.runs.identity import show
from ofenet_exp.training.reset_rows import IN_STEP_REMEDY, has_to_observe_at_once


class LeftOut(UsageError):
    """A run that cannot work, but that a `glob()` asked for and nobody named."""


def _refuse(run: KeyChecker, group: str, problem: str) -> None:
    if run.draft.globbed & {group, "env"}:
        raise LeftOut(problem)
    run.problems[group] = problem


def _trial_of(env: dict[str, Any], frames: int | None, channels: str | None) -> Trial | UsageError:
    env = env | {key: bool(env.get(key)) for key in ("action_masks", "replace_limit")}
    try:
        trial = try_task(Task.of(env), frames, channels)
        plain = env | {"train_wrappers": ()}
        unwrapped = try_task(Task.of(plain), frames, channels) if env.get("train_wrappers") else trial
        evaluation = try_task(Task.of(env, True), frames, channels) if env.get("eval_kwargs") else unwrapped
    except UsageError as error:
        return error
    rescaled = unwrapped is not trial and unwrapped.observation_space != trial.observation_space
    for key, other in (("train_wrappers", unwrapped), ("eval_kwargs", evaluation)):
        if rescaled or other.codec.description != trial.codec.description:
            return UsageError(
                f"env.{key}={show(env[key])}: they change the task's spaces, so the policy would not fit. "
                "Keep them to what leaves the observations and the actions alone."
            )
    return trial._replace(is_relimited=trial.is_relimited or evaluation.is_relimited)


def _check_limits(env: dict[str, Any], run: KeyChecker) -> None:
    """Of two limits, the longer does nothing. Only one for training alone may be the shorter."""
    training, evaluation = Task.of(env), Task.of(env, evaluation=True)
    general, of_evaluation = training.limit_in_kwargs, evaluation.limit_in_kwargs
    overruled = general and any(limit * training.action_repeat > general for limit in training.wrapper_limits)
    if of_evaluation and of_evaluation != general:
        overruled = overruled or any(
            n * training.action_repeat < of_evaluation for n in evaluation.wrapper_limits
        )
    if overruled:
        run.problems["env.wrappers"] = (
            "A TimeLimit wrapper and max_episode_steps both limit this task, so the longer would do nothing. "
            "Give the limits as env.kwargs.max_episode_steps and env.eval_kwargs.max_episode_steps alone."
        )


def _check_units(trial: Trial, config: Config, run: KeyChecker) -> None:
    if lost := trial.readings.lost_in_float32():
        run.refuse("env.id", config["env"]["id"], lost)
    unscaled = config.get("agent", {}).get("normalize_features") is False
    if (
        unscaled
        and "agent.normalize_features" not in run.draft.typed
        and (units := trial.readings.extreme_units())
    ):
        run.problems["agent.normalize_features"] = (
            f"env.id={config['env']['id']}: {units}, and a network cannot learn from such inputs. Add "
            "agent.normalize_features=true, or type it as false to train on them as they are."
        )


def _stand_in(kind: Any) -> str:
    return vars(kind).get("for_several_agents", "")


def choose_class_for_several_agents(settings: dict[str, Any]) -> None:
    """So `agent=ppo` is independent PPO on a PettingZoo task."""
    if str(settings["env"].get("api")).lower() == PETTINGZOO and (path := settings["agent"].get("_target_")):
        with contextlib.suppress(UsageError):  # a bad `_target_` is reported with the other keys
            settings["agent"]["_target_"] = _stand_in(target_class("agent", str(path))) or path


class Pairing:
    def __init__(self, composer: Composer) -> None:
        self._composer = composer
        self._tried: dict[str, Trial | UsageError] = {}
        self.codec: Codec  # of the latest task that `check` gave spaces for

    def check(self, config: Config, extractor: Any, run: KeyChecker) -> Spaces | None:
        """The task's spaces, where it has any that the extractor can read."""
        env, choices = config["env"], run.draft.choices
        frames = extractor and extractor.frames_read(config["extractor"])
        channels = extractor.channel_order(config["extractor"]) if frames else None
        env_id, task = env["id"], repr([Task.of(env), env.get("eval_kwargs"), frames, channels])
        if task not in self._tried:
            self._tried[task] = _trial_of(env, frames, channels)
        trial = self._tried[task]
        if isinstance(trial, NoImages):
            others = self._choices("extractor", lambda kind: not kind.reads_images)
            _refuse(
                run,
                "extractor",
                f"extractor={choices.get('extractor')}: it reads images (a Box of uint8 with 2 or 3 axes), "
                f"and env.id={env_id} gives {trial}. Choose one of {others}, or wrap the task.",
            )
            return None
        if isinstance(trial, MissingExtra) and "env" in run.draft.globbed:
            raise LeftOut(str(trial))
        if isinstance(trial, UsageError):
            run.problems["env.id"] = str(trial)
            return None
        spaces, env["replace_limit"] = trial.codec.spaces, trial.is_relimited
        self.codec = trial.codec
        run.lasting_notes += trial.notes
        if channels == "auto":
            config["extractor"]["channels"] = trial.codec.channels
        if not run.draft.is_stored:
            _check_units(trial, config, run)
            _check_limits(env, run)
        if env.get("action_masks") is True and not spaces.masked:
            run.refuse("env.action_masks", True, f"{env_id} gives no mask of discrete actions. Use auto.")
        env["action_masks"] = spaces.masked
        if spaces.masked and env.get("action_repeat", 1) > 1:
            remedy = "Repeat it in a wrapper that knows the rules, or add env.action_masks=false."
            run.refuse("env.action_repeat", env["action_repeat"], f"the mask may forbid the repeat. {remedy}")
        if env.get("isolation") == "turns" and env.get("num_envs", 1) > 1 and env.get("api") != VECTOR:
            run.refuse("env.isolation", "turns", "it allows one instance at a time. Add env.num_envs=1.")
        has = "multi-discrete" if spaces.choices else "discrete" if spaces.discrete else "continuous"

        def can_act(kind: Any) -> bool:
            if isinstance(spaces, TeamSpaces):
                return kind.several_agents or bool(_stand_in(kind))
            return not kind.several_agents and getattr(kind, f"{has.replace('-', '_')}_actions")

        if "agent" in config and not can_act(agent := target_class("agent", config["agent"]["_target_"])):
            if agent.several_agents or isinstance(spaces, TeamSpaces):
                own, given = ("several agents", "one") if agent.several_agents else ("one agent", "several")
                _refuse(
                    run,
                    "agent",
                    f"agent={choices.get('agent')}: it learns tasks of {own}, and env.id={env_id} has "
                    f"{given}. Choose one of {self._choices('agent', can_act)}"
                    + (", or env=spread or env=pettingzoo." if agent.several_agents else "."),
                )
                return None
            needs = "continuous" if agent.continuous_actions and spaces.discrete else "discrete"
            _refuse(
                run,
                "agent",
                f"agent={choices.get('agent')}: it needs {needs} actions, and env.id={env_id} has {has} "
                f"ones. Choose one of {self._choices('agent', can_act)}, or a {needs} task.",
            )
        elif "agent" in config:
            if has_to_observe_at_once(agent) and trial.resets_late and env.get("num_envs", 1) > 1:
                cause = "it needs a transition from every row at each step, and there a reset takes a step"
                pair = f"agent={choices.get('agent')} with env.id={env_id}"
                _refuse(run, "agent", f"{pair}: {cause}. {IN_STEP_REMEDY}")
            for group, reason in agent.check_pairing(config["agent"], spaces).items():
                pair = f"extractor={choices.get('extractor')}" if group == "extractor" else f"env.id={env_id}"
                _refuse(run, group, f"agent={choices.get('agent')} with {pair}: {reason}")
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
