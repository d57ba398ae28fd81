"""`ofenet status --watch`: it looks again and again, until nothing is training or queued."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ofenet_exp.commands import watch_view
from ofenet_exp.commands.sparklines import BLOCKS
from ofenet_exp.launchers.slurm import submissions
from ofenet_exp.runs import launchers
from ofenet_exp.runs.folder import ACTIVE, Run
from ofenet_exp.runs.following import Follower
from ofenet_exp.runs.search_record import FOLDER as SEARCH_FOLDER

SCREEN_SECONDS, LOG_SECONDS = 5.0, 60.0
_IDLE_SHARE = 100  # a look is followed by a pause this many times as long as its work
_IN_ASCII = str.maketrans(BLOCKS, " _.:-=+*#")


class View:
    def __init__(self, path: Path, console: Console) -> None:
        self._follower, self._console = Follower(path), console
        self._named_by: list[tuple[Run, str]] = []
        self._places: dict[Run, watch_view.Place] = {}

    def look(self) -> None:
        self._follower.look()
        statuses = {run: followed.status for run, followed in self._follower.runs.items()}
        # Naming reads every arm's config, so it waits for a change that could affect a name.
        named_by = [(run, repr([status.get("uid"), status.get("code")])) for run, status in statuses.items()]
        if named_by != self._named_by:
            self._named_by, self._places = named_by, watch_view.places_of(statuses)

    def is_over(self) -> bool:
        runs = self._follower.runs
        if any(followed.status["state"] in ACTIVE for followed in runs.values()):
            return False
        # Between two rounds, a search has no active run.
        searches = [sweep for sweep in {run.sweep for run in runs} if (sweep / SEARCH_FOLDER).exists()]
        return not any(launchers.living(sweep) or submissions.may_have_jobs(sweep) for sweep in searches)

    def pages(self, height: int | None = None) -> list[str]:
        console = self._console
        pages = watch_view.pages(self._follower.runs, self._places, console.width, height)
        texts = ["\n".join(lines) for lines in pages]
        if console.encoding.startswith("utf"):
            return texts
        return [text.translate(_IN_ASCII).encode("ascii", "replace").decode() for text in texts]


def _frames(view: View, console: Console) -> Iterator[str]:
    """One for each pause. Where the screen is too small, the pages take turns."""
    pause, due, turn = SCREEN_SECONDS if console.is_terminal else LOG_SECONDS, 0.0, itertools.count()
    pages: list[str] = []
    while True:
        if time.monotonic() >= due:
            began = time.process_time()
            view.look()
            if view.is_over():
                return
            is_first, pages = not pages, view.pages(console.height if console.is_terminal else None)
            due = 0.0 if is_first else time.monotonic() + _IDLE_SHARE * (time.process_time() - began)
        yield pages[next(turn) % len(pages)]
        time.sleep(pause)


def watch(path: Path) -> int:
    console = Console()
    view = View(path, console)
    if console.is_terminal:
        with Live(console=console, screen=True, auto_refresh=False) as live:
            for frame in _frames(view, console):
                live.update(Text(frame, no_wrap=True, overflow="ellipsis"), refresh=True)
    else:
        for frame, _ in itertools.groupby(_frames(view, console)):
            print(frame, end="\n\n", flush=True)
    print(view.pages()[0])
    return 0
