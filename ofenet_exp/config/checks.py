"""Step 3, resolve and check: from a draft to the settings that a run freezes, or to all that is wrong."""

import functools
import inspect
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config import dotted_keys
from ofenet_exp.config.checked import MOST_BYTES, Checked
from ofenet_exp.config.classes import (
    SECTIONS,
    STOCK_OPTIMIZERS,
    class_of,
    section_signature,
    stored_names,
)
from ofenet_exp.config.compose import Composer
from ofenet_exp.config.drafts import Draft
from ofenet_exp.config.experience import ExperienceChecker, name_sources, take_keys
from ofenet_exp.config.fine_tuning import link_networks, skip_pretraining
from ofenet_exp.config.keys import KeyChecker
from ofenet_exp.config.pairing import Pairing, choose_class_for_several_agents
from ofenet_exp.config.parts import check_parts
from ofenet_exp.config.recipe import general_values
from ofenet_exp.config.schema import OPTIMIZER_TYPES
from ofenet_exp.config.widen import count_parameters, matching_widths
from ofenet_exp.interfaces import Spaces
from ofenet_exp.interfaces.teams import extractors_spaces
from ofenet_exp.runs.folder import Config, Run
from ofenet_exp.runs.identity import GROUPS, flatten
from ofenet_exp.runs.older_runs import with_present_paths
from ofenet_exp.training import pretrained
from ofenet_exp.training.assemble import blueprint_of, never_learns, part_of
from ofenet_exp.training.policy_file import policy_path, read_policy_of


class Checker:
    """Checks the runs of one sweep, and remembers the answers that are slow to get."""

    def __init__(self, composer: Composer) -> None:
        self._composer, self._pairing = composer, Pairing(composer)
        self._try_optimizer = functools.cache(_optimizer_error)
        self._experience = ExperienceChecker()
        self.notes: list[str] = []

    def check(self, draft: Draft) -> Checked:
        settings = with_present_paths(dotted_keys.resolve(draft.settings))
        run = KeyChecker(draft, self._composer.keys_of_any_choice)
        if broken := [name for name in SECTIONS if not isinstance(settings.get(name), dict)]:
            raise UsageError(*(f"{name} should hold keys. Set each as {name}.KEY=..." for name in broken))
        # These two act on any extractor or agent, and no constructor takes them.
        source = settings["extractor"].pop("pretrained", None)
        to_match = settings["agent"].pop("widen_to_match", None)
        choose_class_for_several_agents(settings)
        asked = take_keys(settings, run)
        config = _check_keys(settings, run)
        if "pretrained" in asked:
            skip_pretraining(config, run)
        spaces = self._check_with_classes(config, run, "prior_data" in asked)
        if spaces and not run.problems:
            self._experience.check(asked, config, self._pairing.codec, run)
        if "pretrained" in asked and source is not None:
            run.refuse("extractor.pretrained", source, "agent.pretrained brings its own extractor. Give one.")
        if problems := run.root_problems():
            raise UsageError(*problems)
        assert spaces is not None
        if problem := Checked(config, spaces).memory_problem(MOST_BYTES, "the limit for a run"):
            raise UsageError(problem)
        run.notes += filter(None, [never_learns(config)])
        if config["train"]["eval_actions"] == "sampled":
            _check_that_it_can_sample(config, spaces, draft.choices.get("agent"))
        if source is not None:
            _link_pretrained(str(source), config, spaces, run)
        self.notes += [note for note in (*run.notes, *run.lasting_notes) if note not in self.notes]
        typed = [key for key in draft.typed if dotted_keys.has(config, key)]
        origin: dict[str, Any] = {"choices": dict(draft.choices), "typed": typed, "workdir": os.getcwd()}
        optional: dict[str, Any] = {"study": dict(draft.study), "stored_names": stored_names(config)}
        optional["notes"] = run.lasting_notes
        config["origin"] = origin | {key: value for key, value in optional.items() if value}
        if to_match is not None:
            self._widen(draft, to_match, config, spaces)
        if "pretrained" in asked:  # once the networks have their widths
            noted = len(run.lasting_notes)
            link_networks(asked["pretrained"], config, self._pairing.codec, run)
            self.notes += [note for note in run.lasting_notes[noted:] if note not in self.notes]
            config["origin"] |= {"notes": run.lasting_notes} if run.lasting_notes else {}
        config["origin"]["untyped"] = [group for group in GROUPS if group not in draft.chosen]
        config["origin"]["general"] = general_values(draft, config)
        name_sources(config, run)
        return Checked(config, spaces)

    def _check_with_classes(self, config: Config, run: KeyChecker, has_prior_data: bool) -> Spaces | None:
        """Each class judges its own settings, once their types are right."""
        sound = [name for name in ("agent", "extractor", "optim", "launcher") if _is_sound(name, config, run)]
        extractor: Any = class_of("extractor", config) if "extractor" in sound else None
        spaces = (
            self._pairing.check(config, extractor, run) if {"id", "kwargs"} <= set(config["env"]) else None
        )
        if "agent" in sound and not check_parts(class_of("agent", config), config["agent"], run):
            sound.remove("agent")
        for name in ("agent", "extractor"):
            if spaces and name in sound:
                _check_and_resolve(name, config, spaces, run)
        if spaces and extractor and "agent" in sound:
            own = class_of("agent", config).resolve_pairing(config["agent"], extractor, config["extractor"])
            _settle("agent", {key: own[key] for key in own if key in config["agent"]}, config, run)
        if "optim" in sound:
            self._check_optimizer(config["optim"], run)
        check_device = "launcher" in sound and getattr(class_of("launcher", config), "check_device", None)
        if check_device and "device" in config and (reason := check_device(config["device"])):
            run.refuse("device", config["device"], reason)
        random_steps = config["train"].get("random_steps")
        known = extractor and random_steps is not None and not has_prior_data
        if known and (reason := extractor.check_warm_up(config["extractor"], random_steps)):
            run.refuse("train.random_steps", random_steps, reason)
        return spaces

    def _check_optimizer(self, section: dict[str, Any], run: KeyChecker) -> None:
        defaults, given = section_signature("optim", section).defaults, part_of(section).settings
        unusual = any(given[key] != defaults.get(key) for key in given if key not in OPTIMIZER_TYPES)
        # Building a torch optimiser takes seconds, so the usual ones are judged by their settings' types.
        doubtful = unusual or section["_target_"] not in STOCK_OPTIMIZERS
        if doubtful and (error := self._try_optimizer(json.dumps(section))):
            run.refuse("optim._target_", section["_target_"], f"a trial step raised {error}. Check optim.*.")

    def _widen(self, draft: Draft, choice: str, config: Config, spaces: Spaces) -> None:
        """To the size of the same run with another extractor, at the sizes that were typed for extractors."""
        asked, own = f"agent.widen_to_match={choice}", draft.settings["extractor"]
        if choice not in (options := self._composer.options("extractor")):
            raise UsageError(f"{asked}: name an extractor ({', '.join(options)}), or null.")
        section = self._composer.compose((f"extractor={choice}",))[0]["extractor"]
        typed = {key: value for key, value in own.items() if f"extractor.{key}" in draft.typed}
        alone = {"widen_to_match": None, "pretrained": None}
        changed = {"agent": draft.settings["agent"] | alone, "extractor": section | typed}
        other = self.check(replace(draft, settings=draft.settings | changed))
        wanted = count_parameters({**config, "extractor": other.config["extractor"]}, other.spaces)
        if not (widths := matching_widths(config, spaces, wanted)):
            raise UsageError(f"{asked}: this agent has no hidden layers to widen. Define its `widened_to`.")
        config["agent"].update(widths)
        config["origin"]["choices"]["agent.widen_to_match"] = choice


def drop_adams_options(settings: dotted_keys.Tree, draft: Draft) -> None:
    """They are no defaults for another class that is typed."""
    if "optim._target_" in draft.typed:
        kept = ("optim.lr", *draft.typed)
        settings["optim"] = {key: v for key, v in settings["optim"].items() if f"optim.{key}" in kept}


def _check_keys(settings: dotted_keys.Tree, run: KeyChecker) -> Config:
    """A preset has acted once the references are resolved, and is not stored."""
    run.check_preset(preset := settings["env"].pop("preset", {}))
    if "env.id" in run.draft.typed and preset.get("small_task") and "env" in run.draft.chosen:
        run.lasting_notes.append(
            f"env.id keeps the small networks and budget of env={run.draft.choices.get('env')}, and what the "
            "agent has tuned for it. For the papers' sizes, choose env=gym."
        )
    drop_adams_options(settings, run.draft)
    config = run.check_top_level(settings)
    for name in SECTIONS:
        try:
            section, signature = settings[name], section_signature(name, settings[name])
        except UsageError as error:
            run.problems[f"{name}._target_"] = str(error)
            continue
        for key in class_of(name, settings).auto_from_preset if name in ("agent", "extractor") else ():
            if str(section.get(key)).lower() == "auto" and key in preset:
                section[key] = preset[key]
        config[name] = run.check(name, section, signature)
    # Gymnasium's own argument is a count, so it may be typed as 1e3. Others pass as typed.
    for kwargs in (config["env"].get(name, {}) for name in ("kwargs", "eval_kwargs")):
        if isinstance(limit := kwargs.get("max_episode_steps"), float) and limit.is_integer():
            kwargs["max_episode_steps"] = int(limit)
    run.lasting_notes += [
        f"{key}=None is the text 'None', which Python takes for true. For Python's None, write null."
        for name in ("env", "agent", "extractor", "optim")
        for key, value in flatten(config.get(name, {}), f"{name}.").items()
        if value == "None"
    ]
    return config


def _is_sound(name: str, config: Config, run: KeyChecker) -> bool:
    """Whether the section has no bad value of its own, whatever unknown keys lie beside them."""
    if name not in config:
        return False
    keys = (f"{name}.{key}" for key in section_signature(name, config[name]).types)
    return not any(key in run.problems and not run.echoes(key) for key in keys)


def _check_and_resolve(name: str, config: Config, spaces: Spaces, run: KeyChecker) -> None:
    kind, values = class_of(name, config), section_signature(name, config[name]).defaults | config[name]
    each = extractors_spaces(spaces) if name == "extractor" else [spaces]
    for key, reason in (problem for own in each for problem in kind.check(values, own).items()):
        run.refuse(f"{name}.{key}", values.get(key), reason)
    # Where a team's groups differ, each resolves the key when it is built.
    first, *others = (kind.resolve(values, own) for own in each)
    resolved = {key: value for key, value in first.items() if all(own.get(key) == value for own in others)}
    _settle(name, resolved, config, run)


def _settle(name: str, resolved: dict[str, Any], config: Config, run: KeyChecker) -> None:
    values = config[name]
    run.notes += [
        f"{name}.{key} does nothing where its part is switched off, and is ignored there."
        for key, value in resolved.items()
        if f"{name}.{key}" in run.draft.typed
        and isinstance(values.get(key), int | float)
        and values[key] != value
    ]
    config[name].update(resolved)


def _check_that_it_can_sample(config: Config, spaces: Spaces, choice: str | None) -> None:
    policy = blueprint_of(config, spaces, torch.device("cpu")).build().policy
    if not inspect.ismethod(getattr(policy, "sample", None)):
        raise UsageError(
            f"train.eval_actions=sampled: the policy of agent={choice} has no distribution to draw from. "
            "Leave the key out, or give a policy of your own a method sample(obs)."
        )


def _link_pretrained(source: str, config: Config, spaces: Spaces, run: KeyChecker) -> None:
    extractor = blueprint_of(config, spaces, torch.device("cpu")).build().extractor
    if not extractor.state_dict():
        choice = run.draft.choices.get("extractor")
        run.notes.append(f"extractor.pretrained does not apply to extractor={choice}, and is ignored there.")
        return
    try:
        path = policy_path(given := Path(source).expanduser()).resolve()
        if given.is_dir():
            read_policy_of(Run(given))
    except UsageError as error:
        raise UsageError(f"extractor.pretrained={source}: {error}") from None
    pretrained.check_fit(extractor, config["extractor"], path)
    config["extractor"]["pretrained"] = {"path": str(path), "digest": pretrained.digest(path)}


def _optimizer_error(section_json: str) -> str | None:
    kind, options = part_of(json.loads(section_json))
    parameters = [torch.nn.Parameter(torch.ones(shape)) for shape in ((2, 2), (2,))]
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    try:
        kind(parameters, **options).step()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None
