"""A run's copy in wandb: on the server, or in offline files."""

import bisect
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import wandb

from ofenet_exp.runs.folder import Config
from ofenet_exp.runs.metrics import Row
from ofenet_exp.tracking import timeouts
from ofenet_exp.tracking.description import Description
from ofenet_exp.tracking.refusals import ClientLog
from ofenet_exp.tracking.snapshot import Snapshot

OFFLINE = "offline"
ARM_KEY, TASK_KEY = "ofenet_arm", "ofenet_task"
# This process is not the one that trains, so wandb has nothing to learn by watching it.
_ONLY_WHAT_IS_LOGGED: dict[str, Any] = {
    "console": "off",
    "silent": True,
    "symlink": False,
    "save_code": False,
    "disable_git": True,
    "disable_job_creation": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}


def is_logged_in() -> bool:
    """False too in a folder where `wandb offline` was run. It asks no server."""
    return wandb.login(prompt=False, verify=False)


def destination(config: Config) -> str:
    settings = wandb.setup().settings
    entity = config["wandb"]["entity"] or settings.entity or ""
    return f"{settings.base_url}/{entity}/{config['wandb']['project']}"


def default_entity() -> str:
    return wandb.setup().settings.entity or wandb.Api().default_entity or ""


def _rows_held(rows: list[Row], count: int, summary: Mapping[str, Any]) -> int:
    """How many of the record's rows are among the `count` that wandb holds.

    The two differ once a run is extended: its closing evaluation leaves the record, and stays in wandb.
    So each row carries its index in the record (`_row`), its step (`_at`) and the count so far (`_sent`).
    The summary has those of a recent row, though it may run ahead of the history or lag behind.
    """
    if not {"_row", "_sent", "_at"} <= summary.keys():
        return count
    through_it = summary["_row"] + 1
    later = bisect.bisect_right(rows, summary["_at"], key=lambda row: row["step"])
    if later < len(rows):
        through_it = min(through_it, later)
    return through_it + count - summary["_sent"]


class WandbCopy:
    """Opens the run's one wandb run, and adds to it the rows that it lacks."""

    def __init__(
        self,
        snapshot: Snapshot,
        description: Description,
        run_id: str,
        folder: Path,
        *,
        online: bool = True,
        in_passing: bool = False,
    ) -> None:
        """`in_passing` is for a caller that closes the copy without waiting for the run to end."""
        run, config = snapshot.run, snapshot.config
        self._commit, self._client_log = description.commit, ClientLog(folder, run_id)
        with self._client_log.waiting(timeouts.seconds()):
            self._remote = wandb.init(
                id=run_id,
                resume="allow",
                reinit="create_new",
                mode="online" if online else "offline",
                dir=folder,
                entity=config["wandb"]["entity"],
                project=config["wandb"]["project"],
                group=description.group,
                name=f"{description.task} {description.arm} seed={run.seed}",
                config={**config, TASK_KEY: description.task, ARM_KEY: description.arm},
                settings=wandb.Settings(
                    **_ONLY_WHAT_IS_LOGGED,
                    git_commit=self._commit and self._commit.removesuffix("-dirty"),
                    init_timeout=2 * timeouts.seconds(),
                    x_update_finish_state=not (in_passing and snapshot.running),
                ),
            )
            self._remote.define_metric("step", hidden=True)
            self._remote.define_metric("*", step_metric="step")
            self._remote.define_metric("pretrain/loss", step_metric="pretrain/update")
            # The server says what it has, since a killed process loses rows that it believed sent.
            # `step` reads 0 until the first `log`, so it is given one that it will drop.
            if self._remote.resumed:
                self._remote.log({}, step=-1)
            self._count, self._summary = self._remote.step, dict(self._remote.summary)
        self._client_log.path = Path(self._remote.settings.log_internal)
        self._next_row = self.rows_sent = 0
        self._outcome: dict[str, Any] = {}

    @property
    def project_url(self) -> str | None:
        return self._remote.project_url

    def annotate(self, description: Description, notes_before: str | None = None) -> None:
        """Tags that were added in the browser stay, and so do edited notes until the run's own change."""
        with timeouts.limit(timeouts.seconds()):
            held = self._remote.tags or ()
            if added := [tag for tag in description.tags if tag not in held]:
                self._remote.tags = (*held, *added)
            if description.notes and (description.notes != notes_before or not self._remote.notes):
                self._remote.notes = description.notes

    def update(self, snapshot: Snapshot) -> None:
        if self._client_log.says_abandoned():
            self._finish(exit_code=1)  # nothing reaches the server any more, and this frees the id
        self._client_log.raise_if_refused()
        rows, status = snapshot.rows, snapshot.status
        first = max(self._next_row, _rows_held(rows, self._count, self._summary))
        for index in range(first, len(rows)):
            self._next_row, self.rows_sent = index + 1, self.rows_sent + 1
            with timeouts.limit(timeouts.seconds()):
                place = {"_row": index, "_at": rows[index]["step"], "_sent": self._count + self.rows_sent}
                self._remote.log({**rows[index], **place})
        outcome = {key: status.get(key) for key in ("state", "reason", "notes", "commit")}
        outcome["project_commit"] = self._commit if self._commit != status.get("commit") else None
        if outcome != self._outcome:
            with timeouts.limit(timeouts.seconds()):
                self._remote.summary.update(outcome)
            self._outcome = outcome

    def close(self, snapshot: Snapshot) -> None:
        self.update(snapshot)
        state = snapshot.status["state"]
        with timeouts.limit(timeouts.seconds()):
            final = {name: value for row in snapshot.rows for name, value in row.items()}
            self._remote.summary.update(final)
            if state in ("interrupted", "queued"):
                self._remote.mark_preempting()
        self._finish(exit_code=0 if state == "finished" else 1)
        # When the server refuses a run's data, `finish` returns as usual, and only the log tells.
        self._client_log.raise_if_refused()

    def _finish(self, exit_code: int) -> None:
        with self._client_log.waiting(4 * timeouts.seconds()):
            self._remote.finish(exit_code=exit_code)


def write_offline(snapshot: Snapshot, description: Description) -> None:
    """The whole run as one offline folder, in place of those from before its last resume."""
    earlier = list((snapshot.run.path / "wandb").glob("offline-run-*"))
    copy = WandbCopy(snapshot, description, snapshot.status["uid"], snapshot.run.path, online=False)
    copy.annotate(description)
    copy.close(snapshot)
    for folder in earlier:
        shutil.rmtree(folder, ignore_errors=True)
