"""From a draft to the settings that a run freezes, or to everything that is wrong with it."""

import functools
import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from ofenet_exp.errors import UsageError
from ofenet_exp.interfaces import Spaces
from ofenet_exp.runs.folder import Config
from ofenet_exp.sweep import tree
from ofenet_exp.sweep.compose import Composer, Draft
from ofenet_exp.sweep.pairing import Pairing
from ofenet_exp.sweep.resources import Machine
from ofenet_exp.sweep.schema import OPTIMIZER_TYPES
from ofenet_exp.sweep.sections import SECTIONS, SectionChecker, section_signature, target_class
from ofenet_exp.sweep.spare_keys import check_top_level, take_preset
from ofenet_exp.sweep.widen import count_parameters, matching_widths
from ofenet_exp.training import pretrained
from ofenet_exp.training.assemble import arguments, build_agent, frames_read_by
from ofenet_exp.training.policy_file import policy_path

_STOCK_OPTIMIZERS = tuple(f"torch.optim.{name}" for name in ("Adam", "AdamW", "RMSprop", "SGD"))


@dataclass(frozen=True)
class Checked:
    config: Config
    spaces: Spaces

    def storage_bytes(self, steps: int | None = None) -> int:
        agent = self.config["agent"]
        steps = self.config["train"]["steps"] if steps is None else steps
        return target_class("agent", agent["_target_"]).storage_bytes(agent, self.spaces, steps)


class Checker:
    """Checks the runs of one sweep, and remembers the answers that are slow to get."""

    def __init__(self, composer: Composer) -> None:
        self._composer = composer
        self.notes: list[str] = []
        self._pairing = Pairing(composer)
        self._try_optimizer = functools.cache(_optimizer_error)

    def check(self, draft: Draft) -> Checked:
        settings = tree.resolve(draft.settings)
        if broken := [name for name in SECTIONS if not isinstance(settings.get(name), dict)]:
            raise UsageError(
                *(f"{name} should hold keys. Set them one by one: {name}.KEY=..." for name in broken)
            )
        run = SectionChecker(draft, self._composer.keys_of_any_choice)
        source = settings["extractor"].pop("pretrained", None)
        to_match = settings["agent"].pop("widen_to_match", None)
        self._apply_preset(settings, run)
        config = check_top_level(settings, run)
        for name in SECTIONS:
            try:
                config[name] = run.check(name, settings[name], section_signature(name, settings[name]))
            except UsageError as error:
                run.problems[f"{name}._target_"] = str(error)
        if "kwargs" in config["env"]:
            config["env"]["kwargs"] = _with_whole_numbers(config["env"]["kwargs"])
        spaces = self._check_task(config, run)
        if self._is_sound("optim", config, run):
            self._check_optimizer(config["optim"], run)
        self._check_device(config, run)
        self._check_schedule(config, run)
        if problems := run.root_problems():
            raise UsageError(*problems)
        assert spaces is not None
        if source is not None:
            self._link_pretrained(str(source), config, spaces, run)
        self.notes += [note for note in run.notes if note not in self.notes]
        typed = [key for key in draft.typed if tree.has(config, key)]
        config["origin"] = {"choices": dict(draft.choices), "typed": typed, "workdir": os.getcwd()}
        if draft.study:
            config["origin"]["study"] = dict(draft.study)
        if to_match is not None:
            other = self._with_extractor(draft, to_match)
            wanted = count_parameters({**config, "extractor": other.config["extractor"]}, other.spaces)
            config["agent"]["hidden"] = matching_widths(config, spaces, wanted)
            config["origin"]["choices"]["agent.widen_to_match"] = to_match
        return Checked(config, spaces)

    def _with_extractor(self, draft: Draft, choice: str) -> Checked:
        """The same run with another extractor, at the sizes that were typed for extractors."""
        if choice not in (options := self._composer.options("extractor")):
            raise UsageError(
                f"agent.widen_to_match={choice}: name an extractor ({', '.join(options)}), or null."
            )
        section = self._composer.compose((f"extractor={choice}",))[0]["extractor"]
        typed = {
            key: v for key, v in draft.settings["extractor"].items() if f"extractor.{key}" in draft.typed
        }
        agent = {**draft.settings["agent"], "widen_to_match": None}
        return self.check(
            replace(draft, settings={**draft.settings, "agent": agent, "extractor": section | typed})
        )

    @staticmethod
    def _check_device(config: Config, run: SectionChecker) -> None:
        """Only a local run uses this machine's GPUs."""
        device, launcher = config.get("device", ""), config.get("launcher", {}).get("_target_", "")
        if device.startswith("cuda") and launcher.endswith(".LocalLauncher"):
            machine = Machine.here()
            if not machine.gpus_for(device):
                seen = f"only {len(machine.gpus)} GPUs, numbered from 0" if machine.gpus else "no GPU"
                run.refuse("device", device, f"torch sees {seen} here. Use device=auto or device=cpu.")

    @staticmethod
    def _is_sound(name: str, config: Config, run: SectionChecker) -> bool:
        """Whether the section has no bad value of its own, whatever unknown keys lie beside them."""
        if name not in config:
            return False
        keys = (f"{name}.{key}" for key in section_signature(name, config[name]).types)
        return not any(key in run.problems and not run.echoes(key) for key in keys)

    @staticmethod
    def _apply_preset(settings: tree.Tree, run: SectionChecker) -> None:
        preset = take_preset(settings, run)
        task = run.draft.choices.get("env")
        if "env.id" in run.draft.typed and task in ("pendulum", "cartpole", "acrobot", "catch"):
            run.notes.append(
                f"env.id keeps the small networks and budget of env={task}, and what the agent has tuned for "
                "it. For the papers' sizes, add env=gym, or choose a task with env=."
            )
        if str(settings["extractor"].get("target_dim")).lower() == "auto":
            settings["extractor"]["target_dim"] = preset.get("target_dim", "all")
        if "optim._target_" in run.draft.typed:  # Adam's other options are no defaults for another class
            kept = ("optim.lr", *run.draft.typed)
            settings["optim"] = {key: v for key, v in settings["optim"].items() if f"optim.{key}" in kept}

    def _check_task(self, config: Config, run: SectionChecker) -> Spaces | None:
        if not {"id", "kwargs"} <= config["env"].keys():
            return None
        sound = [name for name in ("agent", "extractor") if self._is_sound(name, config, run)]
        spaces = self._pairing.check(
            config, frames_read_by(config["extractor"]) if "extractor" in sound else None, run
        )
        if spaces is None:
            return None
        for name in sound:
            kind = target_class(name, config[name]["_target_"])
            values = section_signature(name, config[name]).defaults | config[name]
            for key, reason in kind.check(values, spaces).items():
                run.refuse(f"{name}.{key}", values.get(key), reason)
            resolved = kind.resolve(values, spaces)
            run.notes += [
                f"{name}.{key} does nothing where its part is switched off, and is ignored there."
                for key, value in resolved.items()
                if f"{name}.{key}" in run.draft.typed
                and isinstance(values.get(key), int | float)
                and values[key] != value
            ]
            config[name].update(resolved)
        return spaces

    def _check_optimizer(self, section: dict[str, Any], run: SectionChecker) -> None:
        defaults = section_signature("optim", section).defaults
        unusual = any(
            key not in OPTIMIZER_TYPES and v != defaults.get(key) for key, v in arguments(section).items()
        )
        # Building a torch optimiser takes seconds, so the usual ones are judged by their settings' types.
        if (unusual or section["_target_"] not in _STOCK_OPTIMIZERS) and (
            error := self._try_optimizer(json.dumps(section))
        ):
            run.refuse("optim._target_", section["_target_"], f"a trial step raised {error}. Check optim.*.")

    @staticmethod
    def _link_pretrained(source: str, config: Config, spaces: Spaces, run: SectionChecker) -> None:
        extractor = build_agent(config, spaces, torch.device("cpu"), max_transitions=1).extractor
        if not extractor.state_dict():
            choice = run.draft.choices.get("extractor")
            run.notes.append(
                f"extractor.pretrained does not apply to extractor={choice}, and is ignored there."
            )
            return
        try:
            path = policy_path(Path(source).expanduser()).resolve()
        except UsageError as error:
            raise UsageError(f"extractor.pretrained={source}: {error}") from None
        pretrained.check_fit(extractor, config["extractor"], path)
        config["extractor"]["pretrained"] = {"path": str(path), "digest": pretrained.digest(path)}

    @staticmethod
    def _check_schedule(config: Config, run: SectionChecker) -> None:
        steps, random_steps = config["train"].get("steps"), config["train"].get("random_steps")
        if random_steps == 0 and config.get("extractor", {}).get("pretrain_steps"):
            remedy = "Raise it, or set extractor.pretrain_steps=0."
            run.refuse("train.random_steps", 0, f"the extractor would have nothing to pretrain on. {remedy}")
        if steps and random_steps and steps <= random_steps:
            run.notes.append(
                f"train.steps={steps} ends within the {random_steps} random steps: no agent learns."
            )
        elif steps and isinstance(rollout := config.get("agent", {}).get("rollout_steps"), int):
            first_update = (random_steps or 0) + rollout * config["env"].get("num_envs", 1)
            if steps < first_update:
                run.notes.append(f"train.steps={steps} ends before the first update, at step {first_update}.")


def _with_whole_numbers(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Gymnasium's own argument is a count, so it may be typed as 1e3. Others pass as typed."""
    limit = kwargs.get("max_episode_steps")
    return (
        {**kwargs, "max_episode_steps": int(limit)}
        if isinstance(limit, float) and limit.is_integer()
        else kwargs
    )


def _optimizer_error(section_json: str) -> str | None:
    section = json.loads(section_json)
    parameters = [torch.nn.Parameter(torch.ones(shape)) for shape in ((2, 2), (2,))]
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    try:
        target_class("optim", section["_target_"])(parameters, **arguments(section)).step()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None
