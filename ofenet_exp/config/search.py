"""The `search.*` keys, and which of a launch's axes are searched, which are tasks, and which are fixed."""

import copy
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le, Lt

from ofenet_exp.basics.errors import UsageError, suggest
from ofenet_exp.config import dotted_keys
from ofenet_exp.config.checked import Checked
from ofenet_exp.config.checks import Checker
from ofenet_exp.config.classes import inherited_values
from ofenet_exp.config.compose import Composer
from ofenet_exp.config.drafts import Arms, Draft, draft_of, is_search_key
from ofenet_exp.config.overrides import MAX_RUNS, Axis, as_typed, too_many_runs
from ofenet_exp.config.pairing import LeftOut
from ofenet_exp.config.signatures import coerce, signature_of
from ofenet_exp.config.study import Study
from ofenet_exp.interfaces import Count, Several
from ofenet_exp.runs.identity import is_task_setting, show

Seed = Annotated[Count, Lt(2**63)]
# For each searched key: a number of its interval, or the index of one of its values.
Picks = Mapping[str, float]
_OPTUNAS_TRIALS = 20
_FIRST_TEST_SEED, _TEST_SEEDS = 1000, 3
_TAGS = ("log", "search")
_NOT_OF_THE_WINNER = ("root", "name", "dry_run", "rerun", "edits", "launcher", "experiment", "seed")


@dataclass
class SearchSettings:
    trials: Several
    test_seeds: list[Seed] | None = None
    score: Literal["final", "auc"] = "final"
    rungs: Annotated[int, Ge(1), Le(10)] = 3
    reduction: Annotated[int, Ge(2), Le(100)] = 3
    batch: Several = 8
    sampler: Literal["tpe", "random"] = "tpe"
    seed: Seed = 0
    retries: Annotated[Count, Le(100)] = 2


def read_search_settings(composer: Composer, arms: Arms, problems: list[str]) -> SearchSettings | None:
    """None for a plain sweep."""
    axes = {axis.key: axis for _, axes in arms for axis in axes}
    files = [axis for axis in axes.values() if axis.chooses and axis.key in ("experiment", "search")]
    composed = composer.compose(tuple(axis.selection(axis.values[0]) for axis in files))[0]
    tree, before = {"search": copy.deepcopy(composed.get("search") or {})}, len(problems)
    typed = [axis for axis in axes.values() if is_search_key(axis.key) and not axis.chooses]
    for axis in typed:
        if axis.interval or (axis.sweeps and axis.key != "search.test_seeds"):
            raise UsageError(*problems, f"{axis.text}: a search has one value of this key. Give one.")
        dotted_keys.assign(tree, axis.key, axis.values if axis.sweeps else axis.values[0])
    if not isinstance(given := tree["search"] or {}, dict):
        raise UsageError(*problems, f"search={show(given)}: it should hold keys, as in search.trials=30.")
    if given.pop("sweeper", None):
        given.setdefault("trials", _OPTUNAS_TRIALS)
    if (direction := given.pop("direction", "maximize")) != "maximize":
        problems.append(f"hydra.sweeper.direction={direction}: a search maximizes the return. Remove it.")
    if isinstance(given.get("test_seeds"), int):
        given["test_seeds"] = [given["test_seeds"]]
    types, checked = signature_of(SearchSettings).types, {}
    for key, value in ((key, value) for key, value in given.items() if value is not None):
        try:
            if key not in types:
                hint = suggest(str(key), types).replace("mean ", "mean search.")
                raise ValueError(f"there is no such key.{hint} A search has {', '.join(types)}")
            checked[key] = coerce(value, types[key])
        except ValueError as reason:
            problems.append(f"search.{key}={show(value)}: {reason}.")
    if len(problems) > before:
        raise UsageError(*problems)
    if typed and "trials" not in given and given:
        raise UsageError(*problems, f"{typed[0].text}: this belongs to a search. Add search.trials=30.")
    return SearchSettings(**checked) if "trials" in checked else None


@dataclass(frozen=True)
class Dimension:
    """One searched key."""

    axis: Axis

    @property
    def key(self) -> str:
        return self.axis.key

    @property
    def is_log(self) -> bool:
        return "log" in self.axis.tags

    @property
    def is_whole(self) -> bool:
        """Whether its picks are integers."""
        return all(isinstance(end, int) for end in self.ends)

    @property
    def is_ordered(self) -> bool:
        return self.axis.interval or self.axis.ordered

    @property
    def ends(self) -> list[Any]:
        return self.axis.values if self.axis.interval else [0, len(self.axis.values) - 1]

    def value(self, pick: Any) -> Any:
        return pick if self.axis.interval else self.axis.values[pick]

    def __str__(self) -> str:
        """In Hydra's grammar, and the same however it was typed."""
        values = list(map(as_typed, self.axis.values))
        if not self.axis.interval:
            shortened = self.is_ordered and len(values) > 4
            return f"choice({','.join([*values[:2], '...', values[-1]] if shortened else values)})"
        text = f"interval({','.join(values)})"
        text = f"int({text})" if self.is_whole else text
        return f"tag(log,{text})" if self.is_log else text

    def problems(self) -> Iterator[str]:
        text, (low, high) = self.axis.text, self.ends
        for tag in sorted(self.axis.tags.difference(_TAGS)):
            yield f"{text}: there is no tag {tag}.{suggest(tag, _TAGS)} The tags are {' and '.join(_TAGS)}."
        if not self.axis.interval:
            if self.is_log:
                yield f"{text}: only an interval can be logarithmic. Write tag(log,interval(LOW,HIGH))."
        elif not math.isfinite(high - low):
            yield f"{text}: the interval has no end. Give two finite numbers."
        elif low >= high:
            yield f"{text}: the interval is empty. Give the lower end first, and a higher one second."
        elif self.is_log and low <= 0:
            yield f"{text}: a logarithmic interval starts above 0. Raise its lower end."


def _is_task_axis(axis: Axis) -> bool:
    """Several values of a setting of the task are several tasks, unless the user says otherwise."""
    of_the_task = axis.key == "env" or (is_task_setting(axis.key) and not axis.key.startswith("env.preset."))
    return of_the_task and not axis.interval and "search" not in axis.tags


def _distinct(values: Sequence[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())


@dataclass
class SearchRequest:
    """Makes the checked runs of any point of the space."""

    composer: Composer
    settings: SearchSettings
    study: Study
    arms: Arms
    problems: list[str] = field(default_factory=list)
    ignores_added_keys: bool = False  # as a stored search's record says

    def __post_init__(self) -> None:
        if len(self.arms) > 1:
            raise UsageError(
                f"search.trials: a search tunes one method, and this experiment has {len(self.arms)} arms. "
                "Search each under a name of its own, and give all their folders to `ofenet report`."
            )
        self._place, axes = self.arms[0]
        self._axes = [axis for axis in axes if not is_search_key(axis.key)]
        self._checker = Checker(self.composer)
        swept = [a for a in self._axes if a.key != "seed" and (a.interval or len(_distinct(a.values)) > 1)]
        self.space = [Dimension(axis) for axis in swept if not _is_task_axis(axis)]
        tasks = {axis.key: _distinct(axis.values) for axis in swept if _is_task_axis(axis)}
        seeds = next((axis for axis in self._axes if axis.key == "seed"), None)
        self._seeds = [None] if seeds is None else _distinct(seeds.values)
        if (
            count := self.settings.trials * len(self._seeds) * math.prod(map(len, tasks.values()))
        ) > MAX_RUNS:
            raise UsageError(*self.problems, *too_many_runs(f"{count:,}").problems)
        self.tasks = [dict(zip(tasks, values, strict=True)) for values in itertools.product(*tasks.values())]
        self.problems += [problem for dimension in self.space for problem in dimension.problems()]
        if seeds and seeds.interval:
            self.problems.append(f"{seeds.text}: seeds are not searched. List those that score each trial.")
        if not (self.space or self.problems):
            self.problems.append(
                "search.trials: there is nothing to search, since seeds and tasks only score a trial. Give a "
                "key several values, as in 'optim.lr=tag(log,interval(1e-5,1e-2))' or "
                "'env.action_repeat=tag(search,choice(1,2))'."
            )
        if self.problems:
            raise UsageError(*self.problems)

    @property
    def notes(self) -> list[str]:
        return self._checker.notes

    @property
    def size(self) -> float:
        """How many points the space has."""
        return math.prod(
            each.ends[1] - each.ends[0] + 1 if each.is_whole else math.inf for each in self.space
        )

    def values(self, picks: Picks) -> dict[str, Any]:
        return {dimension.key: dimension.value(picks[dimension.key]) for dimension in self.space}

    def run(self, picks: Picks, task: Mapping[str, Any], seed: Any = None) -> Checked:
        """Raises UsageError if these settings do not go together."""
        chosen, problems = {**task, **self.values(picks)}, list[str]()
        axes = [axis for axis in self._axes if seed is None or axis.key != "seed"]
        point = [(axis, chosen.get(axis.key, axis.values[0])) for axis in axes]
        point += [(Axis("seed", [seed], f"seed={seed}"), seed)] * (seed is not None)
        draft = draft_of(self.composer, point, self._place, problems)
        if problems:
            raise UsageError(*problems)
        try:
            return self._checker.check(_with_older_values(draft) if self.ignores_added_keys else draft)
        except LeftOut as reason:
            raise UsageError(f"{reason} List the choices to search, in place of the glob.") from None

    def seeds(self, valid: Picks) -> tuple[list[int], list[int]]:
        """Those for tuning, and those for the test."""
        tuning = sorted({self.run(valid, self.tasks[0], seed).config["seed"] for seed in self._seeds})
        if (test := self.settings.test_seeds) is None:
            unused = (seed for seed in itertools.count(_FIRST_TEST_SEED) if seed not in tuning)
            return tuning, list(itertools.islice(unused, _TEST_SEEDS))
        if both := sorted(set(test) & set(tuning)):
            raise UsageError(
                f"search.test_seeds={show(test)}: the trials are tuned on seed {', '.join(map(str, both))} "
                "too, so its score would flatter the winner. Give test seeds that are not in seed=."
            )
        if (count := len(test) * len(self.tasks)) > MAX_RUNS:
            raise too_many_runs(f"{count:,}")
        return tuning, sorted(set(test))

    def experiment(self, picks: Picks, name: str, seeds: Sequence[int]) -> dict[str, Any]:
        """The content of an experiment file that trains this point, on every task."""
        chosen, words = self.values(picks), []
        for axis in self._axes:
            if axis.key in chosen:
                words.append(f"{'+' * axis.adds}{axis.key}={as_typed(chosen[axis.key])}")
            elif axis.key.partition(".")[0] not in _NOT_OF_THE_WINNER:
                words.append(axis.text)
        study: dict[str, Any] = {"overrides": [*words, f"seed={','.join(map(str, seeds))}"]}
        if arm := self._place.get("arm"):
            study["arms"] = {arm: {"name": self._place.get("name"), "overrides": []}}
        content = {"name": name, "study": study}
        if not (parent := next((axis for axis in self._axes if axis.key == "experiment"), None)):
            return content
        unsearched = {"search": {"trials": None}, "hydra": {"sweeper": {"params": None}}}
        return {"defaults": [parent.values[0], "_self_"], **content, **unsearched}


def _with_older_values(draft: Draft) -> Draft:
    """For the typed keys that the agent's files lack, and that its class has gained."""
    older = inherited_values(draft.settings)["agent"]
    held = {key: value for key, value in older.items() if f"agent.{key}" in draft.undeclared}
    return replace(draft, settings=draft.settings | {"agent": draft.settings["agent"] | held})
