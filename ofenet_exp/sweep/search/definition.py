"""Trying the edges of a search's space before anything trains."""

import json
from collections.abc import Iterator
from dataclasses import asdict

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config import dotted_keys
from ofenet_exp.config.checked import Checked
from ofenet_exp.config.classes import class_of
from ofenet_exp.config.search import Dimension, Picks, SearchRequest
from ofenet_exp.runs.identity import arm_hash, arm_settings, is_task_setting, show, task_settings
from ofenet_exp.runs.naming import Arm, name_tasks
from ofenet_exp.runs.search_record import Record
from ofenet_exp.sweep.search.halving import rung_steps

_FIXED_SETTINGS = ("score", "rungs", "reduction", "batch", "sampler", "seed")


class Definition:
    """Raises UsageError with all that is wrong with the space."""

    def __init__(self, request: SearchRequest) -> None:
        self.request, self.notes = request, list[str]()
        self._outcomes: dict[str, list[Checked] | UsageError] = {}
        self._valid: list[Picks] = []
        space = sorted(request.space, key=lambda dimension: dimension.key)
        # A value may be wrong, or idle, only beside certain others.
        low, high = ({dimension.key: dimension.ends[end] for dimension in space} for end in (0, 1))
        groups = [low | {each.key: pick} for each in space if each.axis.chooses for pick in _samples(each)]
        if problems := [p for each in space for p in self._problems(each, [low, high, *groups])]:
            raise UsageError(*problems)
        # The order in which tasks were typed must not reach the scores.
        first = self._runs(self._valid[0])
        order = sorted(range(len(first)), key=lambda task: sorted(task_settings(first[task].config).items()))
        self.tasks = [request.tasks[task] for task in order]
        self.edges = [[self._runs(picks)[task] for task in order] for picks in self._valid]  # by task
        self.seeds, self.test_seeds = request.seeds(self._valid[0])
        self.steps = self._rungs()
        if (rerun := self.edges[0][0].config["rerun"]) in ("all", "diverged"):
            raise UsageError(
                f"rerun={rerun}: a search keeps its results. To start afresh, give another name."
            )
        self.notes += [
            f"{each.key} is a setting of the task, so the trials' returns are those of different tasks."
            for each in space
            if each.key == "env" or (is_task_setting(each.key) and ".preset." not in each.key)
        ]

    def _runs(self, picks: Picks) -> list[Checked]:
        """One on each task, and none if the settings are refused."""
        if (key := json.dumps(picks)) not in self._outcomes:
            try:
                self._outcomes[key] = [self.request.run(picks, task) for task in self.request.tasks]
                self._valid.append(picks)
            except UsageError as error:
                self._outcomes[key] = error
        return outcome if isinstance(outcome := self._outcomes[key], list) else []

    def _problems(self, dimension: Dimension, contexts: list[dict[str, float]]) -> Iterator[str]:
        key, text, samples = dimension.key, dimension.axis.text, _samples(dimension)
        refused = [pick for pick in samples if not any(self._runs(each | {key: pick}) for each in contexts)]
        configs = (runs[0].config for each in contexts if (runs := self._runs(each)))
        config = next((config for config in configs if dotted_keys.has(config, key)), None)
        if not dimension.is_whole and config and type(dotted_keys.lookup(config, key)) is int:
            whole = str(dimension).replace("interval(", "int(interval(").replace(".0,", ",") + ")"
            yield f"{text}: {key} is a whole number. Write '{key}={whole.replace('.0)', ')')}'."
        for pick in refused:
            error = self._outcomes[json.dumps(contexts[0] | {key: pick})]
            yield from error.problems if isinstance(error, UsageError) else ()

        def makes_a_difference(context: dict[str, float]) -> bool:
            points = (self._runs(context | {key: pick}) for pick in samples)
            return len({tuple(arm_hash(run.config) for run in runs) for runs in points}) > 1

        if not refused and not any(map(makes_a_difference, contexts)):
            yield f"{text}: this makes no difference to what these runs learn. Give one value, or none."

    def _rungs(self) -> list[list[int]]:
        settings, by_task = self.request.settings, []
        for runs in zip(*self.edges, strict=True):
            for key in ("steps", "eval_every"):
                if len(values := sorted({run.config["train"][key] for run in runs})) > 1:
                    raise UsageError(
                        f"train.{key} would be {' or '.join(map(str, values))}, by the trial, and trials are "
                        f"compared at the same steps. Give one value: train.{key}={values[0]}"
                    )
            train, warm_up = runs[0].config["train"], max(map(_steps_before_learning, runs))
            by_task.append(
                rung_steps(train["steps"], warm_up, train["eval_every"], settings.rungs, settings.reduction)
            )
        steps = [list(rung) for rung in dict.fromkeys(zip(*by_task, strict=True))]
        if len(steps) == 1 < settings.rungs:
            self.notes.append(
                "No trial can stop early, since there is no evaluation between the first update and the end. "
                "Lower train.eval_every."
            )
        return steps

    def new_record(self) -> Record:
        request, settings, first = self.request, asdict(self.request.settings), self.edges[0]
        names = name_tasks({task: Arm.of(run.config) for task, run in enumerate(first)})
        fixed = {f"search.{key}": settings[key] for key in _FIXED_SETTINGS}
        fixed |= {each.key: str(each) for each in request.space} | {"seed": self.seeds}
        fixed |= {"train.steps": self.steps[-1], "env": [run.config["env"]["id"] for run in first]}
        return Record(
            fixed=fixed,
            settings=[{key: show(v) for key, v in arm_settings(run.config).items()} for run in first],
            space={d.key: {"text": str(d), "log": d.is_log, "ordered": d.is_ordered} for d in request.space},
            tasks=list(names.values()),
            steps=self.steps,
            ignores_added_keys=request.ignores_added_keys,
        )


def _samples(dimension: Dimension) -> list[float]:
    return dimension.ends if dimension.is_ordered else list(range(len(dimension.axis.values)))


def _steps_before_learning(run: Checked) -> int:
    config = run.config
    collected = class_of("agent", config).steps_before_learning(config["agent"], config["env"]["num_envs"])
    return config["train"]["random_steps"] + collected
