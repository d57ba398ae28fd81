"""What a launcher is given: the runs with what each needs, and someone to tell how they fare."""

import contextlib
import json
import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.config.checked import Checked
from ofenet_exp.config.study import Study
from ofenet_exp.runs import launch_code, locks
from ofenet_exp.runs.edits import Edits
from ofenet_exp.runs.folder import Config, Run, Status
from ofenet_exp.runs.identity import arm_label, task_settings
from ofenet_exp.runs.user_modules import Source

Action = Literal["new", "resumed", "extended", "restarted", "finished", "diverged", "damaged", "in SLURM"]


class Watcher:
    """Hears how a launch goes. This one ignores it all."""

    def say(self, text: str, once: bool = False) -> None: ...

    def warn(self, text: str) -> None: ...

    def begin(self, runs: list[Run]) -> None:
        """A search's next round takes the place of the runs so far."""

    def ended(self, run: Run, status: Status) -> None: ...

    def refresh(self, read: Callable[[Run], Status]) -> None:
        """Called often. `read` is for whenever the watcher wants to look."""


@dataclass(frozen=True)
class PlannedRun:
    run: Run
    checked: Checked
    action: Action
    step: int = 0  # where it stands
    replaces: str | None = None  # the uid of the stored run that `rerun` sets aside
    code: Mapping[str, Source] = field(default_factory=dict)  # the user's files that it may import
    planned_at: float = field(default_factory=time.time)
    mends: bool = False  # a finished run whose config or policy has to be written again

    @property
    def config(self) -> Config:
        return self.checked.config

    def is_settled(self) -> bool:
        """Whether there is nothing to train, as the disk stands now."""
        status = self.run.recorded_status()
        if self.action == "restarted" and status.get("uid") == self.replaces:
            return False
        reached = status["state"] == "finished" and status["step"] >= self.config["train"]["steps"]
        return reached or status["state"] == "diverged"

    def set_aside_if_restarted(self) -> None:
        """Only the very run that the plan saw, so that two launchers do not set aside each other's work."""
        if self.action != "restarted" or not self.run.exists():
            return
        if lock := self.run.lock(wait_s=1):
            with lock:
                if self.run.recorded_status().get("uid") == self.replaces:
                    self.run.set_aside()

    def _freeze(self, steps: int | None = None) -> str:
        """The config and the status share a uid, so either tells whose the other is."""
        uid = self.run.recorded_status().get("uid")
        with contextlib.suppress(UsageError):
            uid = uid or self.run.config()["origin"].get("uid")
        config = {
            key: value for key, value in self.config.items() if key not in ("dry_run", "rerun", "edits")
        }
        config["origin"] = config["origin"] | {"uid": uid or uuid.uuid4().hex[:16]}
        config["train"] = config["train"] | ({"steps": steps} if steps else {})
        self.run.freeze(config)
        return config["origin"]["uid"]

    def mend(self) -> None:
        if not (lock := self.run.lock_if_idle()):
            return
        with lock:
            if self.action == "resumed":
                self.run.mark("interrupted", "its policy was damaged")
            else:
                self._freeze(self.run.recorded_status().get("steps"))

    def enqueue(self, **owner: Any) -> None:
        """Freeze the settings and mark the run as queued by its owner. The caller holds the run's lock."""
        uid = self._freeze()
        self.run.log_path.touch()
        launch_code.write(self.run.path / "code", self.code)
        self.run.mark(
            "queued",
            uid=uid,
            owner={"arm": self.run.arm, "seed": self.config["seed"]},
            env=self.config["env"]["id"],
            # As text where strict JSON has no such number, as for inf.
            label=json.loads(json.dumps(arm_label(self.config)), parse_constant=str),
            task=task_settings(self.config),
            steps=self.config["train"]["steps"],
            began=self.run.recorded_status().get("began", self.planned_at),
            launched_at=self.planned_at,
            code_at_hand=sorted({*self.code, *self.run.recorded_status().get("code_at_hand", ())}),
            **{**dict.fromkeys(("launcher", "slurm", "pid", "phase", "seconds_left")), **owner},
        )


@dataclass
class Plan:
    sweep: Path
    runs: list[PlannedRun] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    study: Study = field(default_factory=Study)
    watcher: Watcher = field(default_factory=Watcher)
    declared: dict[Path, Edits] = field(default_factory=dict)  # what is to be recorded, by the arm's folder

    @property
    def shared(self) -> Config:
        """The settings of the first run, for those keys that a sweep cannot vary."""
        return self.runs[0].config

    @property
    def pending(self) -> list[PlannedRun]:
        return [planned for planned in self.runs if planned.action not in ("finished", "diverged", "damaged")]

    def claim_folders(self) -> None:
        """Another launcher may have typed a new arm differently, and made its folder under another label."""
        self.sweep.mkdir(parents=True, exist_ok=True)
        with locks.acquire(self.sweep / ".planning.lock", wait_s=60) or contextlib.nullcontext():
            self.record_edits()
            made = {folder.name.rpartition("-")[2]: folder for folder in self.sweep.glob("*-*/")}
            for index, planned in enumerate(self.runs):
                if planned.action == "new" and not planned.run.path.parent.exists():
                    folder = made.setdefault(planned.run.arm.rpartition("-")[2], planned.run.path.parent)
                    folder.mkdir(exist_ok=True)
                    self.runs[index] = replace(planned, run=Run(folder / planned.run.path.name))

    def record_edits(self) -> None:
        for arm, edits in self.declared.items():
            edits.add_to(arm)
        afresh = {planned.run.path for planned in self.runs if planned.action == "restarted"}
        for arm in {path.parent for path in afresh}:
            if afresh >= set(arm.glob("seed*/")):
                Edits.withdraw(arm)

    def name_finished_tasks(self) -> None:
        """A name is no part of a run, so one that is given later reaches the runs that have ended."""
        for planned in self.runs:
            run, name = planned.run, planned.config["env"].get("name")
            if name and planned.action in ("finished", "diverged") and (lock := run.lock()):
                with lock:
                    if (config := run.config())["env"].get("name") != name:
                        config["env"]["name"] = name
                        run.freeze(config)
                        run.update(task=task_settings(config))

    def describe(self) -> str:
        counts = Counter(planned.action for planned in self.runs)
        always: tuple[Action, ...] = ("new", "resumed", "finished")
        parts = [f"{counts[action]:,} {action}" for action in dict.fromkeys([*always, *counts])]
        arms = counted(len({planned.run.arm for planned in self.runs}), "arm")
        return f"Plan: {counted(len(self.runs), 'run')} in {arms}: {', '.join(parts)}. Folder: {self.sweep}"
