"""What a launch has to do, given the runs that it asks for and those already on disk."""

import contextlib
import dataclasses
import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.config.checked import Checked
from ofenet_exp.config.request import Request
from ofenet_exp.launchers.plan import Action, Plan, PlannedRun
from ofenet_exp.launchers.slurm import submissions
from ofenet_exp.runs import launch_code, user_modules
from ofenet_exp.runs.checkpoints import Checkpoints
from ofenet_exp.runs.folder import ACTIVE, Config, Run, Status
from ofenet_exp.runs.identity import arm_folder_name, arm_hash, arm_settings, flatten, show
from ofenet_exp.runs.user_modules import Source
from ofenet_exp.sweep.staleness import Staleness
from ofenet_exp.sweep.stored_arms import StoredArms
from ofenet_exp.training.policy_file import UnusablePolicy, read_policy_of

_SWEEP_WIDE = ("root", "name", "dry_run", "rerun", "edits", "launcher")


def _plan_run(run: Run, checked: Checked, plan: Plan, stale: bool, restart_pruned: bool) -> PlannedRun:
    config, status = checked.config, run.recorded_status()
    if broken := run.broken_link():
        plan.problems.append(f"{broken}.")
    if not run.exists():
        return PlannedRun(run, checked, "new")
    _keep_name(config, status, run)
    damage = (
        None if status["state"] in ACTIVE and run.status()["state"] in ACTIVE else run.damage(status, True)
    )
    lost = damage and not damage.mendable
    stuck = (
        status["state"] == "finished"
        and status["step"] < config["train"]["steps"]
        and not _can_go_on(run, status)
    )
    asked = ("all", "damaged" if lost else status["state"], *["stale"] * stale)
    if config["rerun"] in asked or (stuck and restart_pruned):
        if run.status()["state"] in ACTIVE:
            plan.problems.append(f"rerun={config['rerun']}: {run.path} is in use. Run `ofenet cancel` first.")
        return PlannedRun(run, checked, "restarted", replaces=status.get("uid"))
    if lost:
        plan.notes.append(f"{run.path} is damaged, and is left as it is: {damage}.")
        return PlannedRun(run, checked, "damaged")
    if damage:
        plan.notes.append(f"{run.path}: {damage.cause}, and will be written again.")
    if status["state"] == "diverged":
        plan.notes.append(
            "A run that diverged is a result, and is not retried. rerun=diverged starts it afresh."
        )
        return PlannedRun(run, checked, "diverged", status["step"], mends=bool(damage))
    steps = config["train"]["steps"]
    if status["step"] >= steps + config["env"]["num_envs"]:
        plan.notes.append(
            f"Some runs are already past train.steps={steps}, and stay there. "
            f"`ofenet report --step {steps}` compares them all at that step, if they were evaluated at it."
        )
    if status["state"] == "finished" and status["step"] >= steps:
        action: Action = "resumed" if _can_mend_policy(run, status, plan) else "finished"
        if action == "resumed":
            config["train"]["steps"] = status.get("steps", steps)
        return PlannedRun(run, checked, action, status["step"], mends=bool(damage) or action == "resumed")
    try:
        Checkpoints(run, plan.notes.append, config).check_owners()
    except UsageError as error:
        plan.problems += error.problems
    in_slurm = bool(status.get("slurm")) and _is_in_slurm(run.status(), steps, plan)
    if stuck:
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
    action = "in SLURM" if in_slurm else "extended" if status["state"] == "finished" else "resumed"
    return PlannedRun(run, checked, action, status["step"])


def _keep_name(config: Config, status: Status, run: Run) -> None:
    """An experiment's arm is still that arm when a launch reaches it by its settings alone."""
    label, own = status.get("label", {}), status.get("owner", {}).get("arm", run.arm) == run.arm
    if own and "study.name" in label and "name" not in config["origin"].get("study", {}):
        config["origin"]["study"] = {"arm": label["study.arm"], "name": label["study.name"]}


def _can_go_on(run: Run, status: Status) -> bool:
    return not status.get("pruned") and any(run.checkpoints_path.glob("*.safetensors"))


def _can_mend_policy(run: Run, status: Status, plan: Plan) -> bool:
    """Whether the policy file is damaged and a checkpoint can restore it."""
    try:
        read_policy_of(run)
    except UnusablePolicy as error:
        mendable = _can_go_on(run, status)
        remedy = (
            "It will be written again." if mendable else "The run was pruned, so only rerun=all replaces it."
        )
        plan.notes.append(f"{error.damage.cause}. {remedy}")
        return mendable
    return False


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


def _code_of(requested: Iterable[Config], stored: Iterable[Run]) -> dict[str, Source]:
    """All of the user's files that these runs may import."""
    if not user_modules.imported:
        return {}
    for status in (run.recorded_status() for run in stored):
        for name in status.get("code", ()):
            launch_code.present(name, status.get("code_paths", {}).get(name))
    texts = {v for config in requested for v in arm_settings(config).values() if isinstance(v, str)}
    return launch_code.reachable([*user_modules.imported, *user_modules.launched], texts)


def _weigh_edits(plan: Plan, staleness: Staleness) -> None:
    """A new seed must not join older ones that trained with other code."""
    asked = {planned.run: planned for planned in plan.runs}
    joined = {p.run.path.parent: p.config for p in plan.runs if p.action in ("new", "restarted")}
    others = [(Run(path), config) for arm, config in joined.items() for path in arm.glob("seed*/")]
    others = [(run, config) for run, config in others if run not in asked]
    beside = [run for run, config in others if staleness.look_at(run, config)]
    if plan.shared["rerun"] not in ("stale", "all"):
        kept = (run for run in staleness.causes if run in asked and asked[run].action != "restarted")
        plan.problems += staleness.problem([*kept, *beside])
    elif beside:
        plan.notes.append(
            f"This command leaves out {counted(len(beside), 'stale run')} of its arms, such as "
            f"{beside[0].path}. Reports keep those apart."
        )
    if staleness.harmless and not staleness.vouched_for:
        new = [config for arm, config in joined.items() if not arm.exists()]
        plan.notes += staleness.vouch_beside(plan.sweep, new) if new and user_modules.imported else []
    plan.notes += staleness.notes()
    plan.declared = staleness.declared


def _check_folder(sweep: Path, config: Config) -> list[str]:
    try:
        existing = next(folder for folder in (sweep, *sweep.parents) if folder.exists())
    except (OSError, ValueError) as error:
        return [f"root={config['root']}: {error}. Choose another root."]
    if existing.is_dir() and os.access(existing, os.W_OK | os.X_OK):
        return []
    return [f"root={config['root']}: {existing} is not a folder that you can write to. Choose another root."]


def make_plan(request: Request, restart_pruned: bool = False) -> Plan:
    """Changes nothing on disk. Runs that coincide become one, with the longest budget among them."""
    distinct: dict[tuple[str, int], Checked] = {}
    shared: dict[str, set[str]] = {}
    notes = list(request.notes)
    for checked in request.runs:
        config = checked.config
        for key, value in flatten({key: config[key] for key in _SWEEP_WIDE}).items():
            shared.setdefault(key, set()).add(show(value))
        first = distinct.setdefault((arm_hash(config), config["seed"]), checked)
        if len(budgets := {first.config["train"]["steps"], config["train"]["steps"]}) > 1:
            first.config["train"]["steps"] = max(budgets)
            notes.append("Runs that differ only in train.steps are one run, with the longest budget.")

    config = next(iter(distinct.values())).config
    sweep = Path(os.path.abspath(Path(os.path.expanduser(config["root"]), config["name"])))
    plan = Plan(sweep, notes=notes, problems=list(request.problems), study=request.study)
    if problems := _check_folder(plan.sweep, config):
        raise UsageError(*problems)
    plan.problems += [
        f"{key}={','.join(sorted(values))}: one sweep has one value of this key. Launch once for each."
        for key, values in shared.items()
        if len(values) > 1
    ]
    stored = StoredArms(plan.sweep, [checked.config for checked in distinct.values()])
    staleness, folders, new = Staleness(config["edits"] == "harmless"), {}, []
    for (arm, seed), checked in distinct.items():
        if arm not in folders:
            found = stored.folder_of(checked.config)
            folders[arm] = found or arm_folder_name(checked.config)
            new += [] if found else [checked.config]
        run = Run(plan.sweep / folders[arm] / f"seed{seed}")
        stale = run.exists() and staleness.look_at(run, checked.config)
        plan.runs.append(_plan_run(run, checked, plan, stale, restart_pruned))
    plan.notes += stored.notes_on_new(new, set(folders.values()))
    _weigh_edits(plan, staleness)
    code = _code_of((planned.config for planned in plan.runs), (planned.run for planned in plan.runs))
    plan.runs = [dataclasses.replace(planned, code=code) for planned in plan.runs]
    return plan
