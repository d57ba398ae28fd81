"""`ofenet sync`."""

import argparse
import contextlib
import dataclasses
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ofenet_exp.commands import tables
from ofenet_exp.errors import UsageError
from ofenet_exp.runs.folder import Run, find_runs
from ofenet_exp.text import counted, printable
from ofenet_exp.tracking import timeouts
from ofenet_exp.tracking.settings import NO_LOGIN, project_name
from ofenet_exp.tracking.snapshot import Snapshot, claim, read_receipts, write_receipt
from ofenet_exp.tracking.timeouts import WandbFailed, calling_wandb


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, help="a sweep's folder, or a run's")
    add("--project", help="in place of the runs' wandb.project")
    add("--entity", help="in place of the runs' wandb.entity")
    add("--recheck", action="store_true", help="ask wandb about the runs that were sent before, too")


def run(args: argparse.Namespace) -> int:
    runs = find_runs(args.path)
    if args.project is not None:
        try:
            project_name(args.project)
        except ValueError as reason:
            raise UsageError(f"--project {args.project}: {reason}") from None
    with _wandb_session() as scratch:
        sync = Sync(args, scratch)
        try:
            for sweep in dict.fromkeys(run.sweep for run in runs):
                sync.sweep(sweep, {run for run in runs if run.sweep == sweep})
        except WandbFailed as error:
            print(
                f"error: wandb failed: {error}. Check this machine's connection, your key, and the entity. "
                "Nothing is lost, and the same command goes on from here.",
                file=sys.stderr,
            )
            return 1
    if sync.problems:
        raise UsageError(*sync.problems)
    return 0


@contextlib.contextmanager
def _wandb_session() -> Iterator[Path]:
    # Clusters often set WANDB_MODE=offline for every shell, and this command is the way back online.
    os.environ.update(WANDB_MODE="online", WANDB_SILENT="true")
    os.environ.pop("WANDB_SERVICE", None)
    import wandb

    from ofenet_exp.tracking.wandb_copy import is_logged_in

    try:
        with calling_wandb():
            logged_in = is_logged_in()
    except WandbFailed as error:
        raise UsageError(f"wandb refuses its settings: {error}. Check WANDB_*, or `wandb login`.") from None
    if not logged_in:
        raise UsageError(f"Nothing was sent: {NO_LOGIN}.")
    with tempfile.TemporaryDirectory(prefix="ofenet-sync-", ignore_cleanup_errors=True) as scratch:
        try:
            yield Path(scratch)
        finally:
            # Every run is closed or beyond help, and wandb's exit hook would wait for the server.
            timeouts.kill_service(os.getpid())
            # `teardown` tries to exit with the status of the service.
            with contextlib.suppress(Exception, SystemExit, timeouts.NoAnswer), timeouts.limit(5):
                wandb.teardown()


class Sync:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self._elsewhere = {key: value for key in ("project", "entity") if (value := getattr(args, key))}
        self._recheck, self._scratch = args.recheck, scratch
        self.problems: list[str] = []

    def sweep(self, sweep: Path, chosen: set[Run]) -> None:
        """Sends the chosen runs. The workspace always shows the whole sweep."""
        statuses = {run: run.status() for run in find_runs(sweep) if run.sweep == sweep}
        names = tables.arm_names(statuses)
        tasks: dict[tuple[str, str, str], list[Snapshot]] = defaultdict(list)
        for run in statuses:
            try:
                outcome = self._send(run) if run in chosen else None
                snapshot = self._snapshot(run)
            except UsageError as error:
                self.problems += error.problems
                continue
            if outcome:
                print(f"{tables.run_name(run, names)}: {outcome}", flush=True)
            if "uid" in snapshot.status:
                place = snapshot.config["wandb"]
                tasks[place["entity"] or "", place["project"], snapshot.config["env"]["id"]].append(snapshot)
        for snapshots in tasks.values():
            if any(snapshot.started and snapshot.run in chosen for snapshot in snapshots):
                self._save_workspace(sweep, snapshots)

    def _snapshot(self, run: Run) -> Snapshot:
        snapshot = Snapshot.take(run, run.status())
        config = {**snapshot.config, "wandb": {**snapshot.config["wandb"], **self._elsewhere}}
        return dataclasses.replace(snapshot, config=config)

    def _send(self, run: Run) -> str:
        from ofenet_exp.tracking.wandb_copy import WandbCopy, destination

        if not (lock := claim(run)):
            return "another process is sending it"
        with lock:
            snapshot = self._snapshot(run)
            state = snapshot.status["state"]
            if not snapshot.started:
                return "not started"
            with calling_wandb():
                place = destination(snapshot.config)
            if snapshot.is_delivered(place) and not self._recheck:
                return f"{state}, up to date"
            with calling_wandb():
                copy = WandbCopy(snapshot, self._scratch, in_passing=True)
                copy.close(snapshot)
            snapshot.mark_delivered(place)
            return f"{state}, sent {counted(copy.rows_sent, 'row')}"

    def _save_workspace(self, sweep: Path, snapshots: list[Snapshot]) -> None:
        from ofenet_exp.tracking.wandb_copy import default_entity, destination
        from ofenet_exp.tracking.workspace import markdown_table, save_workspace

        config, links = snapshots[0].config, sweep / ".workspaces.json"
        project, task = config["wandb"]["project"], config["env"]["id"]
        statuses = {snapshot.run: snapshot.status for snapshot in snapshots}
        scores = markdown_table(tables.ARM_HEADER, tables.arm_rows(statuses, tables.arm_names(statuses)))
        known = read_receipts(links)
        with calling_wandb(), timeouts.limit(2 * timeouts.seconds()):
            entity = config["wandb"]["entity"] or default_entity()
            key = f"{destination(config)}/{task}"
            url = save_workspace(
                snapshots, f"{sweep.name} on {task}", entity, project, scores, known.get(key)
            )
        write_receipt(links, key, url)
        print(f"Workspace for {printable(sweep.name)} on {printable(task)}: {url}", flush=True)
