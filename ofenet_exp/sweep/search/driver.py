"""Planning a search, and carrying it out one round at a time."""

import contextlib
import copy
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.config.request import Request
from ofenet_exp.config.search import SearchRequest
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.launchers.plan import Plan, PlannedRun
from ofenet_exp.launchers.slurm.launcher import SlurmLauncher
from ofenet_exp.runs import launch_code, launchers, user_modules
from ofenet_exp.runs.folder import Config, Run
from ofenet_exp.runs.search_record import FOLDER, Record, read_record, record_lock
from ofenet_exp.sweep.plan import make_plan
from ofenet_exp.sweep.search import continuity
from ofenet_exp.sweep.search.definition import Definition
from ofenet_exp.sweep.search.files import write_files
from ofenet_exp.sweep.search.rounds import Rounds
from ofenet_exp.sweep.staleness import Staleness

LaunchRound = Callable[[Plan, Any], int | None]


@dataclass(kw_only=True)
class SearchPlan(Plan):
    """`runs` are those of the next round, and the winner's test runs once the search has ended."""

    definition: Definition
    record: Record
    edges: Plan  # the runs at the edges of the space, at their full length
    command: dict[str, Any] | None  # None where a job goes on with the command that the record has
    stale: list[Run] = field(default_factory=list)  # to be set aside, with the scores, before it begins again

    @property
    def shared(self) -> Config:
        return self.edges.shared

    @property
    def succeeded(self) -> bool:
        return self.record.winner is not None and all(t.state != "failed" for t in self.record.trials)

    def describe(self) -> str:
        record = self.record
        shown = [rung if len(set(rung)) > 1 else rung[:1] for rung in record.steps]  # once, if tasks agree
        rungs = ", then ".join("/".join(f"{steps:,}" for steps in rung) for rung in shown)
        test = f"seed={','.join(map(str, record.test_seeds))}" if record.test_seeds else "no seed"
        lines = [
            f"Search: {counted(record.wanted, 'trial')} of {', '.join(record.space)}, each scored on "
            f"{counted(len(record.seeds), 'seed')} of {', '.join(record.tasks)} at step {rungs}. "
            f"The winner is tested on {test}.",
            super().describe().replace("Plan:", "Next round:" if self.pending else "Plan:"),
        ]
        return "\n".join(lines)

    def check(self, launcher: Any) -> list[str]:
        """The first round is short, so a new search is also checked at its full length."""
        objections = list(launcher.check(self))
        if isinstance(launcher, SlurmLauncher) and launcher.python and not launcher.wait:
            self.notes.append(
                "The jobs of a search submit its later rounds, so launcher.python has to find sbatch. "
                "If it cannot, add launcher.wait=true, and this process submits them."
            )
        is_new = not any(self.record.trained.values())
        return list(launcher.check(self.edges)) if is_new and not objections else objections

    def outlook(self) -> list[list[PlannedRun]]:
        """Stand-ins for the runs to come, batch by batch, if each rung keeps its usual share."""
        record, settings = self.record, self.definition.request.settings
        stand_ins, last = self.definition.edges, len(record.steps) - 1

        def runs(point: int, rung: int, seeds: int) -> list[PlannedRun]:
            found = []
            for checked, steps in zip(stand_ins[point % len(stand_ins)], record.steps[rung], strict=True):
                config = checked.config | {"train": checked.config["train"] | {"steps": steps}}
                found += [PlannedRun(self.edges.runs[0].run, replace(checked, config=config), "new")] * seeds
            return found

        batches: dict[int, list[PlannedRun]] = {}
        for number in range(record.wanted):
            if number >= len(record.trials) or record.trials[number].state == "unfinished":
                rung = sum(number % settings.reduction ** (above + 1) == 0 for above in range(last))
                batches.setdefault(number // settings.batch, []).extend(runs(number, rung, len(record.seeds)))
        test = self.pending if record.winner is not None else runs(0, last, len(record.test_seeds))
        return [*batches.values(), test]

    def advance(self, takes_command: bool) -> None:
        """Reads the record afresh, and plans the next round. Nothing is written."""
        new, request = self.definition.new_record(), self.definition.request
        record = read_record(self.sweep, may_rebuild=True) or new
        continuity.check_definition(self.sweep, record, new)
        if self.stale:
            record = replace(
                new, retired=[*record.retired, *record.trained, *record.tested], borrowed=record.borrowed
            )
        self.record = record
        if takes_command and self.command:
            record.launch, record.retries = self.command, request.settings.retries
            record.wanted = max(request.settings.trials, len(record.trials))
            record.test_seeds, record.tasks = self.definition.test_seeds, new.tasks
            record.forgive_crashes()
        rounds = Rounds(self.definition, record)
        if not (waiting := rounds.next()):
            self.runs, self.problems = rounds.results, []
            return
        plan = make_plan(
            Request([planned.checked for planned in waiting], self.study, [], []), restart_pruned=True
        )
        self.runs, self.problems, self.notes = plan.runs, plan.problems, [*self.notes, *plan.notes]
        self.problems += [
            f"{planned.run.path} is damaged, and the search needs it. Restore it, or add rerun=damaged."
            for planned in plan.runs
            if planned.action == "damaged"
        ]

    def _advance_on_disk(self, takes_command: bool) -> None:
        with record_lock(self.sweep):
            said = len(self.notes)
            if takes_command and self.command:
                self.record_edits()
                launch_code.write(self.sweep / FOLDER, {**self.edges.runs[0].code, **user_modules.launched})
            self.advance(takes_command)
            if self.problems:
                raise UsageError(*self.problems)
            if self.stale:
                continuity.copy_record_aside(self.sweep)
            self.record.write(self.sweep)
            for run in self.stale:
                if run.exists() and (lock := run.lock(wait_s=1)):
                    with lock:
                        run.set_aside()
            self.stale = []
            write_files(self.sweep, self.record, self.definition.request)
        for note in (note for note in self.notes[said:] if note not in self.notes[:said]):
            self.watcher.say(f"note: {note}", once=True)

    def carry_out(self, launcher: Any, launch_round: LaunchRound) -> int | None:
        """As `launch` does for a sweep."""
        stays = not isinstance(launcher, SlurmLauncher) or launcher.wait
        # `ofenet cancel` has to find this process between two rounds too.
        with launchers.register(self.sweep) if stays else contextlib.nullcontext():
            self._advance_on_disk(takes_command=True)
            while self.record.awaited:
                stage = (
                    self.record.progress()
                    if self.record.winner is None
                    else f"trial {self.record.winner} won"
                )
                self.watcher.say(f"Search: {stage}. Training {counted(len(self.runs), 'run')}.")
                self.watcher.begin([planned.run for planned in self.runs])
                if (status := launch_round(self._round(self.runs), launcher)) is not None:
                    return status
                if any(not p.is_settled() and p.run.status()["state"] == "interrupted" for p in self.runs):
                    self.watcher.say(
                        "Some runs were stopped, and the search with them. Launching again goes on."
                    )
                    return 1
                self._advance_on_disk(takes_command=False)
        ended = [planned for planned in self.runs if planned not in self.pending]
        return launch_round(self._round(ended), launcher)  # which mends and names them

    def _round(self, runs: list[PlannedRun]) -> Plan:
        return Plan(self.sweep, runs, study=self.study, watcher=self.watcher)


def plan_search(request: SearchRequest, source: ConfigSource, words: list[str]) -> SearchPlan:
    definition = Definition(request)
    runs = [replace(run, config=copy.deepcopy(run.config)) for runs in definition.edges for run in runs]
    edges = make_plan(Request(runs, request.study, [], []))
    edges.runs = [replace(planned, action="new") for planned in edges.runs]
    folders = {key: value and str(value) for key, value in vars(source).items()}
    plan = SearchPlan(
        edges.sweep,
        notes=[*request.notes, *definition.notes],
        study=request.study,
        definition=definition,
        record=definition.new_record(),
        edges=edges,
        command={"words": words, "workdir": os.getcwd(), "source": folders},
    )
    continuity.refuse_a_sweeps_folder(plan.sweep)
    if stored := read_record(plan.sweep, may_rebuild=True):
        continuity.check_definition(plan.sweep, stored, plan.record)
        staleness = Staleness(plan.shared["edits"] == "harmless")
        continuity.check_trials(plan.sweep, stored, definition, staleness)
        if staleness.causes and plan.shared["rerun"] != "stale":
            raise UsageError(*staleness.problem(staleness.causes, "the search"))
        plan.stale, plan.declared = list(staleness.causes), staleness.declared
        continuity.refuse_runs_in_use(plan.stale)
        plan.notes += staleness.notes()
        if plan.stale:
            plan.notes.append(
                f"rerun=stale: the search begins again, and sets {counted(len(plan.stale), 'run')} aside."
            )
    plan.advance(takes_command=True)
    if (trials := request.settings.trials) < plan.record.wanted:
        plan.notes.append(
            f"search.trials={trials}: the search has {plan.record.wanted} already, and keeps them."
        )
    if (size := request.size) < plan.record.wanted:
        plan.notes.append(f"The space has {size} points. The other trials repeat them, and share their runs.")
    if not plan.record.test_seeds:
        plan.notes.append(
            "search.test_seeds=[]: the winner is not tested, so the search has no result to report."
        )
    return plan


def stored_command(record: Record) -> tuple[ConfigSource, list[str], str]:
    """What the latest launch was given, and its working folder."""
    source: dict[str, Any] = {
        key: value if key == "name" else value and Path(value)
        for key, value in record.launch["source"].items()
    }
    return ConfigSource(**source), record.launch["words"], record.launch["workdir"]
