"""Why wandb did not take a run. The client retries some refusals and swallows others, and logs them all."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import wandb

from ofenet_exp.basics.text import printable
from ofenet_exp.tracking import timeouts
from ofenet_exp.tracking.timeouts import NoAnswer, RunRefused, one_line

_DELETED = "previously created and deleted"
_RETRIED = re.compile(r'retrying HTTP error","status":(\d+),.*"body":"(.*)"')
_ABANDONED = re.compile(r"filestream: fatal error: ([^\n\"]*?)(?: url=|\")")


class RunDeleted(RunRefused):
    """wandb never takes a deleted run's id again."""


class DataRefused(RunRefused):
    """The run was opened, and later the client gave up sending its rows."""


class ClientLog:
    """Follows the log of the client that is about to open the run with this id."""

    def __init__(self, folder: Path, run_id: str) -> None:
        self._folder, self._pattern = folder, f"wandb/run-*-{run_id}/logs/debug-internal.log"
        # Two openings within a second share a folder, so its time does not tell an earlier log from this one.
        for earlier in list(folder.glob(self._pattern)):
            earlier.replace(earlier.with_suffix(".earlier.log"))
        self.path: Path | None = None
        self._read = 0
        self._deleted = False
        self._retried: tuple[int, str] | None = None
        self._abandoned: str | None = None

    def _catch_up(self) -> None:
        self.path = self.path or next(self._folder.glob(self._pattern), None)
        if not self.path:
            return
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self._read)
            lines, end, _ = file.read().rpartition(b"\n")
            self._read += len(lines + end)
            text = lines.decode(errors="replace")
            self._deleted |= _DELETED in text
            for status, words in _RETRIED.findall(text):
                self._retried = int(status), words
            if found := _ABANDONED.search(text):
                self._abandoned = found[1]

    def says_deleted(self) -> bool:
        self._catch_up()
        return self._deleted

    def says_abandoned(self) -> bool:
        self._catch_up()
        return self._abandoned is not None

    def raise_if_refused(self) -> None:
        if self.says_deleted():
            raise RunDeleted("it was deleted in wandb")
        if self._abandoned is not None:
            raise DataRefused(printable(self._abandoned))

    @contextlib.contextmanager
    def waiting(self, allowed: float) -> Iterator[None]:
        """Like `timeouts.limit`, but what concerns this run alone becomes a RunRefused."""
        self._catch_up()
        self._retried = None
        try:
            with timeouts.limit(allowed, pointless=self.says_deleted):
                yield
        except (Exception, NoAnswer) as error:
            if self.says_deleted() or _DELETED in str(error):
                raise RunDeleted("it was deleted in wandb") from error
            cause = one_line(error)
            if isinstance(error, NoAnswer) and self._retried:
                cause = printable("HTTP {}: {}".format(*self._retried))
                # Too many requests and the server's own faults would befall the next run too.
                if self._retried[0] == 429 or self._retried[0] >= 500:
                    raise NoAnswer(cause) from error
            elif not isinstance(error, wandb.errors.CommError):
                raise
            if not server_takes_the_key():
                raise ConnectionError(cause) from error
            raise RunRefused(cause) from error


def server_takes_the_key() -> bool:
    """The client reports a bad key and a refused run alike, so the server is asked something else."""
    with contextlib.suppress(Exception, NoAnswer), timeouts.limit(timeouts.seconds()):
        return bool(wandb.Api().default_entity)
    return False
