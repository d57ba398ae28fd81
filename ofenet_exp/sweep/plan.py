"""What a launch has to do, given the runs that it asks for and those already on disk."""

import contextlib
import json
import os
import shlex
import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ofenet_exp.errors import UsageError
from ofenet_exp.runs import locks, submissions
from ofenet_exp.runs.folder import ACTIVE, Config, Run, Status
from ofenet_exp.runs.identity import arm_folder_name, arm_hash, arm_label, flatten, show
from ofenet_exp.sweep.checks import Checked
from ofenet_exp.sweep.sections import with_later_keys
from ofenet_exp.sweep.study import Study
from ofenet_exp.text import counted

Action = Literal["new", "resumed", "extended", "restarted", "finished", "diverged", "in SLURM"]
_SWEEP_WIDE = ("root", "name", "dry_run", "rerun", "launcher")


@dataclass(frozen=True)
class PlannedRun:
    run: Run
    checked: Checked
    action: Action
    step: int = 0  # where it stands
    replaces: str | None = None  # the uid of the stored run that `rerun` sets aside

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

    def enqueue(self, **owner: Any) -> None:
        """Freeze the settings and mark the run as queued by its owner. The caller holds the run's lock."""
        self.run.freeze({key: value for key, value in self.config.items() if key not in ("dry_run", "rerun")})
        self.run.log_path.touch()
        self.run.mark(
            "queued",
            uid=self.run.recorded_status().get("uid") or uuid.uuid4().hex[:16],
            env=self.config["env"]["id"],
            # As text where strict JSON has no such number, as for inf.
            label=json.loads(json.dumps(arm_label(self.config)), parse_constant=str),
            steps=self.config["train"]["steps"],
            **{**dict.fromkeys(("launcher", "slurm", "pid", "phase", "seconds_left")), **owner},
        )


@dataclass
class Plan:
    sweep: Path
    runs: list[PlannedRun] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    study: Study = field(default_factory=Study)

    @property
    def shared(self) -> Config:
        """The settings of the first run, for those keys that a sweep cannot vary."""
        return self.runs[0].config

    @property
    def pending(self) -> list[PlannedRun]:
        return [planned for planned in self.runs if planned.action not in ("finished", "diverged")]

    def claim_folders(self) -> None:
        """Another launcher may have typed a new arm differently, and made its folder under another label."""
        self.sweep.mkdir(parents=True, exist_ok=True)
        with locks.acquire(self.sweep / ".planning.lock", wait_s=60) or contextlib.nullcontext():
            made = {folder.name.rpartition("-")[2]: folder for folder in self.sweep.glob("*-*/")}
            for index, planned in enumerate(self.runs):
                if planned.action == "new" and not planned.run.path.parent.exists():
                    folder = made.setdefault(planned.run.arm.rpartition("-")[2], planned.run.path.parent)
                    folder.mkdir(exist_ok=True)
                    self.runs[index] = replace(planned, run=Run(folder / planned.run.path.name))

    def describe(self) -> str:
        counts = Counter(planned.action for planned in self.runs)
        always: tuple[Action, ...] = ("new", "resumed", "finished")
        parts = [f"{counts[action]:,} {action}" for action in dict.fromkeys([*always, *counts])]
        arms = counted(len({planned.run.arm for planned in self.runs}), "arm")
        return f"Plan: {counted(len(self.runs), 'run')} in {arms}: {', '.join(parts)}. Folder: {self.sweep}"


def _stored_arms(sweep: Path) -> dict[str, str]:
    """For each arm on disk, its folder's name, under the hash that this release gives its settings."""
    arms: dict[str, str] = {}
    for folder in sorted(sweep.glob("*/")):
        for run in map(Run, folder.glob("seed*")):
            with contextlib.suppress(UsageError, KeyError, TypeError):
                arms[arm_hash(with_later_keys(run.config()))] = folder.name
                break
        else:
            arms.setdefault(folder.name.rpartition("-")[2], folder.name)
    return arms


def _plan_run(run: Run, checked: Checked, plan: Plan) -> PlannedRun:
    config, status = checked.config, run.recorded_status()
    if not run.exists() and "uid" not in status:
        return PlannedRun(run, checked, "new")
    if config["rerun"] == "all" or config["rerun"] == status["state"]:
        if run.status()["state"] in ACTIVE:
            plan.problems.append(f"rerun={config['rerun']}: {run.path} is in use. Run `ofenet cancel` first.")
        return PlannedRun(run, checked, "restarted", replaces=status.get("uid"))
    if status["state"] == "diverged":
        plan.notes.append(
            "A run that diverged is a result, and is not retried. rerun=diverged starts it afresh."
        )
        return PlannedRun(run, checked, "diverged", status["step"])
    steps = config["train"]["steps"]
    if status["step"] >= steps + config["env"]["num_envs"]:
        plan.notes.append(
            f"Some runs are already past train.steps={steps}, and stay there. "
            f"`ofenet report --step {steps}` compares them all at that step, if they were evaluated at it."
        )
    if status["state"] == "finished" and status["step"] >= steps:
        return PlannedRun(run, checked, "finished", status["step"])
    in_slurm = bool(status.get("slurm")) and _is_in_slurm(run.status(), steps, plan)
    if status.get("pruned") or (
        status["state"] == "finished" and not any(run.checkpoints_path.glob("*.safetensors"))
    ):
        plan.problems.append(
            f"train.steps={steps}: {run.path} was pruned or lost its checkpoints, so it cannot be extended. "
            "Start it afresh with rerun=all, or under another name."
        )
    with contextlib.suppress(UsageError):
        if status["step"] and (threads := run.config()["threads"]) != config["threads"]:
            plan.notes.append(
                f"Runs that began with threads={threads} keep it, since it changes their results."
            )
            config["threads"] = threads
    action: Action = "in SLURM" if in_slurm else "extended" if status["state"] == "finished" else "resumed"
    return PlannedRun(run, checked, action, status["step"])


def _is_in_slurm(status: Status, steps: int, plan: Plan) -> bool:
    if status["state"] not in ACTIVE:
        return False
    if status.get("job_state") == submissions.UNKNOWN:
        doubt = (
            f"Runs of this sweep were submitted to SLURM, and may still be there: {status['job_reason']}. "
            "Launch where squeue answers, or take the runs from their jobs with "
            f"`ofenet cancel --force {shlex.quote(str(plan.sweep))}`."
        )
        plan.problems.append(doubt)
    if status.get("steps") != steps:
        plan.notes.append(
            f"Runs that are in SLURM keep train.steps={status.get('steps')}. To change it, launch again "
            "after they finish, or after `ofenet cancel`."
        )
    return True


def _check_folder(sweep: Path, config: Config) -> list[str]:
    try:
        existing = next(folder for folder in (sweep, *sweep.parents) if folder.exists())
    except (OSError, ValueError) as error:
        return [f"root={config['root']}: {error}. Choose another root."]
    if existing.is_dir() and os.access(existing, os.W_OK | os.X_OK):
        return []
    return [f"root={config['root']}: {existing} is not a folder that you can write to. Choose another root."]


def make_plan(requested: Iterable[Checked]) -> Plan:
    """Changes nothing on disk. Runs that coincide become one, with the longest budget among them."""
    distinct: dict[tuple[str, int], Checked] = {}
    shared: dict[str, set[str]] = {}
    notes = []
    for checked in requested:
        config = checked.config
        for key, value in flatten({key: config[key] for key in _SWEEP_WIDE}).items():
            shared.setdefault(key, set()).add(show(value))
        first = distinct.setdefault((arm_hash(config), config["seed"]), checked)
        if len(budgets := {first.config["train"]["steps"], config["train"]["steps"]}) > 1:
            first.config["train"]["steps"] = max(budgets)
            notes.append("Runs that differ only in train.steps are one run, with the longest budget.")

    config = next(iter(distinct.values())).config
    plan = Plan(Path(os.path.abspath(Path(os.path.expanduser(config["root"]), config["name"]))), notes=notes)
    if problems := _check_folder(plan.sweep, config):
        raise UsageError(*problems)
    plan.problems += [
        f"{key}={','.join(sorted(values))}: one sweep has one value of this key. Launch once for each."
        for key, values in shared.items()
        if len(values) > 1
    ]
    folders = _stored_arms(plan.sweep)
    for (arm, seed), checked in distinct.items():
        if arm not in folders:
            folders[arm] = arm_folder_name(checked.config)
        run = Run(plan.sweep / folders[arm] / f"seed{seed}")
        plan.runs.append(_plan_run(run, checked, plan))
    return plan
