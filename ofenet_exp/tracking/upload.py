"""A run's place on a wandb server: its id there, what it is called there, and sending it."""

import dataclasses
from pathlib import Path
from typing import Any

from ofenet_exp.tracking.description import Description
from ofenet_exp.tracking.refusals import DataRefused, RunDeleted
from ofenet_exp.tracking.snapshot import Snapshot
from ofenet_exp.tracking.timeouts import RunRefused
from ofenet_exp.tracking.wandb_copy import WandbCopy, destination

_MOST_ATTEMPTS = 20


class Listing:
    """What the run's folder remembers of it in one project. Only the holder of its claim writes."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self.destination = snapshot, destination(snapshot.config)
        self._key, self._uid = f"{self.destination}#{snapshot.status['uid']}", snapshot.status["uid"]
        stored = snapshot.receipt(self._key)
        self._stored: dict[str, Any] = stored if isinstance(stored, dict) else {}

    @property
    def run_id(self) -> str:
        """Counted, not drawn, so that a lost receipt leads to the same copy again."""
        deletions = self._stored.get("deletions", 0)
        return f"{self._uid}-{deletions + 1}" if deletions else self._uid

    def held(self, field: str) -> Any:
        """A field of the description that it was last given."""
        return self._stored.get("description", {}).get(field)

    def holds(self, description: Description) -> bool:
        return self._stored.get("description") == dataclasses.asdict(description)

    def remember(self, description: Description) -> None:
        self._stored["description"] = dataclasses.asdict(description)
        self._store()

    def take_next_id(self) -> None:
        self._stored["deletions"] = self._stored.get("deletions", 0) + 1
        self._store()

    def _store(self) -> None:
        """The run no longer counts as delivered, until its copy is closed."""
        self._snapshot.keep_receipts({self._key: self._stored, self.destination: None})


class Upload:
    """Keeps one run open on the server, under a new id whenever it turns out to be deleted."""

    def __init__(
        self, listing: Listing, description: Description, folder: Path, *, in_passing: bool = False
    ) -> None:
        self._listing, self._description = listing, description
        self._folder, self._in_passing = folder, in_passing
        self._copy: WandbCopy | None = None
        self._reopened = False
        self.project_url: str | None = None
        self.rows_sent = 0
        self.news: str | None = None

    def send(self, snapshot: Snapshot, *, close: bool) -> None:
        for _ in range(_MOST_ATTEMPTS):
            try:
                copy = self._copy = self._copy or self._open(snapshot)
                (copy.close if close else copy.update)(snapshot)
            except RunDeleted:
                self._listing.take_next_id()
                self._copy, self._reopened = None, False
                self.news = f"it was deleted in wandb, so its id there is now {self._listing.run_id}"
            except DataRefused:
                if self._reopened:
                    raise
                # Only opening it again tells whether it was deleted meanwhile.
                self._copy, self._reopened = None, True
            else:
                self.rows_sent = copy.rows_sent
                return
        raise RunRefused(f"it calls every id up to {self._listing.run_id} deleted")

    def _open(self, snapshot: Snapshot) -> WandbCopy:
        listing, description = self._listing, self._description
        copy = WandbCopy(snapshot, description, listing.run_id, self._folder, in_passing=self._in_passing)
        copy.annotate(description, notes_before=listing.held("notes"))
        listing.remember(description)
        self.project_url = copy.project_url
        return copy
