"""From the record and the runs on disk to the runs that have to train next. Nothing is written here."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config.checked import Checked
from ofenet_exp.config.request import Request
from ofenet_exp.launchers.plan import PlannedRun
from ofenet_exp.runs.folder import Run
from ofenet_exp.runs.identity import arm_hash
from ofenet_exp.runs.search_record import Record, Trial, place_of
from ofenet_exp.sweep.plan import make_plan
from ofenet_exp.sweep.search import halving
from ofenet_exp.sweep.search.definition import Definition
from ofenet_exp.sweep.search.scoring import score_of

Grid = list[list[PlannedRun]]  # a trial's runs: by task, and then by seed


class Rounds:
    """Goes through the search from its start, as far as the scores allow, and updates the record."""

    def __init__(self, definition: Definition, record: Record) -> None:
        self._definition, self._request, self._record = definition, definition.request, record
        self._settings, self._trials, self._rungs = self._request.settings, record.trials, len(record.steps)
        self._rebuilds = not (record.trials or record.retired)
        self.results: list[PlannedRun] = []  # the test runs, once there is a winner

    def next(self) -> list[PlannedRun]:
        """None are left once the search has ended."""
        record = self._record
        record.winner, record.halt, record.test_scores = None, None, []
        waiting = self._tune() or ([] if record.halt else self._find_a_finalist())
        by_rung = halving.scores(self._means(len(self._trials), self._rungs))
        for number, trial in enumerate(self._trials):
            trial.scores = by_rung[number, : len(trial.rungs)].tolist()
        if not (waiting or record.halt):
            waiting = self._test()
        waiting = list({planned.run: planned for planned in waiting}.values())
        record.awaited = [place_of(planned.run) for planned in waiting]
        return waiting

    def _means(self, trials: int, rungs: int) -> np.ndarray:
        return halving.task_means(self._trials[:trials], rungs, len(self._record.tasks))

    def _tune(self) -> list[PlannedRun]:
        for start in range(0, self._record.wanted, self._settings.batch):
            batch = range(start, end := min(start + self._settings.batch, self._record.wanted))
            while len(self._trials) < end:
                self._propose(start)
            entrants = list(batch)
            for rung in range(self._rungs):
                if waiting := self._collect(entrants, rung):
                    return waiting
                entrants = self._promoted([n for n in entrants if len(self._trials[n].rungs) > rung], rung)
            states = [
                self._trials[number].state for number in batch if self._trials[number].state != "invalid"
            ]
            nothing_works = len(states) > 1 or not any(trial.rungs for trial in self._trials)
            if set(states) == {"failed"} and nothing_works and end < self._record.wanted:
                self._record.halt = "every trial of a batch crashed"
                break
        return []

    def _propose(self, start: int) -> None:
        from ofenet_exp.sweep.search.proposals import propose  # Optuna need not delay a plain sweep

        earlier = self._trials[:start]
        bad = [number for number, trial in enumerate(earlier) if trial.state in ("diverged", "invalid")]
        ranked = halving.ranking(halving.scores(self._means(start, self._rungs)), self._settings.reduction)
        order = [*(number for number in ranked if number not in bad), *bad]
        picks = propose(self._request.space, self._settings, [t.picks for t in self._trials], order, start)
        self._trials.append(trial := Trial(dict(picks), self._request.values(picks)))
        try:
            for task in self._definition.tasks:
                self._request.run(picks, task)
        except UsageError as error:
            trial.state, trial.reason = "invalid", " ".join(error.problems)

    def _promoted(self, numbers: list[int], rung: int) -> list[int]:
        if rung + 1 == self._rungs or not numbers:
            return []
        means, promoted = self._means(numbers[-1] + 1, rung + 1), []
        for number in numbers:
            trial = self._trials[number]
            diverged = sum(t.state == "diverged" and len(t.rungs) == rung for t in self._trials[:number])
            if halving.goes_on(means[: number + 1], diverged, self._settings.reduction):
                promoted.append(number)
                if trial.state == "stopped" and len(trial.rungs) == rung + 1:
                    trial.state = "unfinished"
            else:  # it may have gone further while a better trial lay crashed
                trial.state, trial.reason, trial.rungs = "stopped", None, trial.rungs[: rung + 1]
        return promoted

    def _find_a_finalist(self) -> list[PlannedRun]:
        """If all that went on have diverged or crashed, the best of the others gets its turn."""
        by_rung = halving.scores(self._means(len(self._trials), self._rungs))
        for number in halving.ranking(by_rung, self._settings.reduction):
            if any(trial.state == "finished" for trial in self._trials):
                break
            if (trial := self._trials[number]).state == "stopped":
                trial.state = "unfinished"
                for rung in range(len(trial.rungs), self._rungs):
                    if waiting := self._collect([number], rung):
                        return waiting
        return []

    def _plan(self, numbers: Sequence[int], seeds: Sequence[int], rung: int) -> list[Grid]:
        """The budget is cut after the settings are resolved, so a schedule still spans the whole run."""

        def cut(checked: Checked, steps: int) -> Checked:
            config = copy.deepcopy(checked.config)
            config["train"]["steps"] = steps
            return replace(checked, config=config)

        tasks = list(zip(self._definition.tasks, self._record.steps[rung], strict=True))
        grids = [
            [[cut(self._request.run(picks, task, seed), steps) for seed in seeds] for task, steps in tasks]
            for picks in (self._trials[number].picks for number in numbers)
        ]
        wanted = [checked for grid in grids for row in grid for checked in row]
        if not wanted:
            return [[[] for _ in tasks] for _ in numbers]
        plan = make_plan(Request(wanted, self._request.study, [], []), restart_pruned=True)
        by_identity = {(arm_hash(planned.config), planned.config["seed"]): planned for planned in plan.runs}
        return [
            [[by_identity[arm_hash(run.config), run.config["seed"]] for run in row] for row in grid]
            for grid in grids
        ]

    def _collect(self, numbers: Sequence[int], rung: int) -> list[PlannedRun]:
        """Records how these trials did at the rung, and returns the runs that have yet to reach it."""
        numbers = [n for n in numbers if self._trials[n].state == "unfinished"]
        numbers = [n for n in numbers if len(self._trials[n].rungs) == rung]
        waiting = []
        for number, grid in zip(numbers, self._plan(numbers, self._record.seeds, rung), strict=True):
            trial, runs = self._trials[number], [planned for row in grid for planned in row]
            trial.runs = [place_of(planned.run) for planned in runs]
            scores, unscored, broken = self._read(grid, rung)
            for planned in runs:
                self._account_for(planned)
            waiting += unscored
            if unscored:
                continue
            if broken:
                planned = min(broken, key=lambda each: each.run.recorded_status()["state"] != "diverged")
                status = planned.run.recorded_status()
                trial.state, trial.reason = status["state"], f"seed {planned.run.seed}: {status['reason']}"
            else:
                trial.rungs.append([[score for score in row if score is not None] for row in scores])
                trial.state = "finished" if rung + 1 == self._rungs else "unfinished"
        return waiting

    def _account_for(self, planned: PlannedRun) -> None:
        record, status, place = self._record, planned.run.recorded_status(), place_of(planned.run)
        step = min(status["step"], planned.config["train"]["steps"])
        known = self._rebuilds or place in record.trained or place in record.retired
        if not known and planned.run.exists():
            record.borrowed.append(place)
        record.trained[place] = max(step, record.trained.get(place, 0))

    def _read(
        self, grid: Grid, rung: int
    ) -> tuple[list[list[float | None]], list[PlannedRun], list[PlannedRun]]:
        """The scores; the runs that may yet get one; and those that never will."""
        scores, waiting, broken = [], list[PlannedRun](), list[PlannedRun]()
        for row, steps in zip(grid, self._record.steps[rung], strict=True):
            scores.append([score_of(planned, steps, self._settings.score) for planned in row])
            for planned, score in zip(row, scores[-1], strict=True):
                if score is None:
                    ended = planned.action == "diverged" or self._has_crashed_too_often(planned)
                    (broken if ended else waiting).append(planned)
        return scores, waiting, broken

    def _has_crashed_too_often(self, planned: PlannedRun) -> bool:
        status = planned.run.recorded_status()
        if status["state"] != "failed" or planned.action in ("damaged", "restarted"):
            return False
        crashes = self._record.crashes.setdefault(place_of(planned.run), {"count": 0, "latest": 0})
        if crashes["latest"] != status["updated"]:
            crashes.update(count=crashes["count"] + 1, latest=status["updated"])
        return crashes["count"] > self._record.retries

    def _test(self) -> list[PlannedRun]:
        record = self._record
        finalists = {
            n: t.score for n, t in enumerate(self._trials) if t.state == "finished" and t.score is not None
        }
        if not finalists:
            record.halt = "no trial has finished"
            return []
        record.winner = max(finalists, key=finalists.__getitem__)
        # A seed that has tested this winner goes on counting, whatever it showed.
        earlier = {Run(Path(place)).seed for place, n in record.tested.items() if n == record.winner}
        (grid,) = self._plan([record.winner], sorted({*record.test_seeds, *earlier}), self._rungs - 1)
        self.results = list({planned.run: planned for row in grid for planned in row}.values())
        record.tested |= {place_of(planned.run): record.winner for planned in self.results}
        scores, waiting, _ = self._read(grid, self._rungs - 1)
        waiting += [planned for planned in self.results if planned.mends and planned.action == "resumed"]
        record.test_scores = [] if waiting else scores
        return waiting
