"""`ofenet sync`."""

import argparse
import contextlib
import dataclasses
import os
import statistics
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted, printable
from ofenet_exp.commands import tables
from ofenet_exp.runs.folder import Run, find_runs
from ofenet_exp.tracking import timeouts
from ofenet_exp.tracking.description import Names, describe, hide_variables, name_sweep
from ofenet_exp.tracking.settings import NO_LOGIN, project_name
from ofenet_exp.tracking.snapshot import Snapshot, claim
from ofenet_exp.tracking.timeouts import RunRefused, WandbFailed, calling_wandb, one_line

if TYPE_CHECKING:
    from ofenet_exp.tracking.links import Link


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
        raise UsageError(*dict.fromkeys(sync.problems))
    return 1 if sync.refused else 0


def _unless_disconnected(failure: threading.ExceptHookArgs) -> None:
    """wandb's threads may still write to the service that has been ended."""
    if not issubclass(failure.exc_type, ConnectionError):
        threading.__excepthook__(failure)


@contextlib.contextmanager
def _wandb_session() -> Iterator[Path]:
    # Clusters often set WANDB_MODE=offline for every shell, and this command is the way back online.
    os.environ.update(WANDB_MODE="online", WANDB_SILENT="true")
    os.environ.pop("WANDB_SERVICE", None)
    hide_variables()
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
            threading.excepthook = _unless_disconnected
            timeouts.kill_service(os.getpid())
            # `teardown` tries to exit with the status of the service.
            with contextlib.suppress(Exception, SystemExit, timeouts.NoAnswer), timeouts.limit(5):
                wandb.teardown()


def _success(snapshots: list[Snapshot], step: str) -> str:
    """Over the very seeds whose returns the table's row for this step averages."""
    closing = [
        next((row for row in reversed(snapshot.rows) if "eval/return" in row), {})
        for snapshot in snapshots
        if snapshot.status["state"] == "finished"
        and snapshot.status.get("return") is not None
        and str(snapshot.status["step"]) == step
    ]
    return f"{statistics.fmean(row.get('eval/success', 0) for row in closing):.2f}" if closing else ""


def _notes(snapshots: list[Snapshot]) -> str:
    seeds: dict[str, list[str]] = defaultdict(list)
    for snapshot in snapshots:
        for note in snapshot.status.get("notes") or ():
            seeds[note].append(str(snapshot.run.seed))
    return " ".join(f"seed{'s' * (len(each) > 1)} {', '.join(each)}: {note}" for note, each in seeds.items())


def _scores(snapshots: list[Snapshot], names: Mapping[Run, Names]) -> list[list[str]]:
    """The header and the rows of one task's final scores, without the columns that nothing fills."""
    rows, has_success = [], any("eval/success" in row for snapshot in snapshots for row in snapshot.rows)
    for arm in dict.fromkeys(names[snapshot.run].group for snapshot in snapshots):
        seeds = [snapshot for snapshot in snapshots if names[snapshot.run].group == arm]
        statuses = {seed.run: seed.status for seed in seeds}
        for row in tables.arm_rows(statuses, {run: names[run].arm for run in statuses}):
            rows.append([*row, _success(seeds, step=row[1]) * has_success, _notes(seeds), arm])
    header = [*tables.ARM_HEADER, "mean final success", "notes", "group"]
    filled = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return [[row[index] for index in filled] for row in (header, *rows)]


class Sync:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self._elsewhere = {key: value for key in ("project", "entity") if (value := getattr(args, key))}
        self._recheck, self._scratch = args.recheck, scratch
        self.problems: list[str] = []
        self.refused = False

    def sweep(self, sweep: Path, chosen: set[Run]) -> None:
        """Sends the chosen runs. The workspace always shows the whole sweep."""
        from ofenet_exp.tracking.links import find_links

        statuses = {run: run.status() for run in find_runs(sweep) if run.sweep == sweep}
        printed, names = tables.arm_names(statuses), name_sweep(statuses)
        tasks: dict[tuple[str, str, str], list[Snapshot]] = defaultdict(list)
        for run in statuses:
            try:
                if run in chosen:
                    with self._going_on(tables.run_name(run, printed)):
                        print(f"{tables.run_name(run, printed)}: {self._send(run, names)}", flush=True)
                snapshot = self._snapshot(run)
            except UsageError as error:
                self.problems += error.problems
                continue
            if "uid" in snapshot.status and run in names:
                place = snapshot.config["wandb"]
                tasks[place["entity"] or "", place["project"], names[run].task].append(snapshot)
        for snapshots, link in zip(tasks.values(), find_links(list(tasks.values())), strict=True):
            title = f"{sweep.name} on {names[snapshots[0].run].task}"
            # A saved one may still show runs that were set aside, though none of their successors started.
            if any((link or snapshot.started) and snapshot.run in chosen for snapshot in snapshots):
                with self._going_on(f"the workspace for {printable(title)}"):
                    self._save_workspace(title, snapshots, names, link)

    @contextlib.contextmanager
    def _going_on(self, what: str) -> Iterator[None]:
        try:
            yield
        except RunRefused as cause:
            self.refused = True
            print(f"error: wandb failed to take {what}: {cause}.", file=sys.stderr, flush=True)

    def _snapshot(self, run: Run) -> Snapshot:
        snapshot = Snapshot.take(run, run.status())
        config = {**snapshot.config, "wandb": {**snapshot.config["wandb"], **self._elsewhere}}
        return dataclasses.replace(snapshot, config=config)

    def _send(self, run: Run, names: Mapping[Run, Names]) -> str:
        from ofenet_exp.tracking.upload import Listing, Upload

        if not (lock := claim(run)):
            return "another process is sending it"
        with lock:
            snapshot = self._snapshot(run)
            state = snapshot.status["state"]
            if "uid" not in snapshot.status:
                return "not started"
            listing, description = Listing(snapshot), describe(snapshot, names)
            if not snapshot.started:
                listing.remember(description)  # so that its live mirror gives it the name of the other seeds
                return "not started"
            if (
                snapshot.is_delivered(listing.destination)
                and listing.holds(description)
                and not self._recheck
            ):
                return f"{state}, up to date"
            upload = Upload(listing, description, self._scratch, in_passing=True)
            with calling_wandb():
                upload.send(snapshot, close=True)
            snapshot.mark_delivered(listing.destination)
            return "; ".join(filter(None, [f"{state}, sent {counted(upload.rows_sent, 'row')}", upload.news]))

    def _save_workspace(
        self, title: str, snapshots: list[Snapshot], names: Mapping[Run, Names], link: "Link | None"
    ) -> None:
        from ofenet_exp.tracking.links import keep_link
        from ofenet_exp.tracking.refusals import server_takes_the_key
        from ofenet_exp.tracking.workspace import markdown_table, save_workspace

        header, *rows = _scores(snapshots, names)
        with calling_wandb():
            try:
                with timeouts.limit(2 * timeouts.seconds()):
                    link = save_workspace(snapshots, title, markdown_table(header, rows), link)
            except Exception as error:
                if server_takes_the_key():  # one project may be closed to it, and the next one open
                    raise RunRefused(one_line(error)) from error
                raise
        keep_link(snapshots, link)
        print(f"Workspace for {printable(title)}: {link.url}", flush=True)
