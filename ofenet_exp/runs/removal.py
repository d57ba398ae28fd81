"""Setting runs aside together, in `<sweep>/_set_aside/removed-<n>/`, and bringing them back."""

import contextlib
import itertools
import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.runs.folder import ACTIVE, SET_ASIDE, Run
from ofenet_exp.runs.integrity import hash_in
from ofenet_exp.runs.search_record import read_record

_SHELF = "removed-"


def check_removable(runs: Sequence[Run]) -> None:
    """Of runs of one sweep."""
    sweep = runs[0].sweep
    if sweep.parent.name == SET_ASIDE:
        raise UsageError(f"{sweep} is set aside already. To free its space, delete the folder.")
    if (record := read_record(sweep)) and record.roles(runs):
        raise UsageError(
            f"{sweep} is a search, which needs all its runs. Leave its folder out of the report instead."
        )
    if linked := next((run.path.parent for run in runs if run.path.parent.is_symlink()), None):
        raise UsageError(
            f"{linked} is a link, so its runs belong to {linked.resolve().parent}. Nothing was moved. "
            "Delete the link to leave them out here, or remove them there."
        )
    if busy := [run for run in runs if run.status()["state"] in ACTIVE or run.is_locked()]:
        raise UsageError(
            f"{counted(len(busy), 'chosen run')} may be training or queued, such as {busy[0].path}. "
            f"Nothing was moved. Run `ofenet cancel {shlex.quote(str(sweep))}` first."
        )


def new_shelf(sweep: Path) -> Path:
    (sweep / SET_ASIDE).mkdir(exist_ok=True)
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (shelf := sweep / SET_ASIDE / f"{_SHELF}{number}").mkdir()
            break
    return shelf


def shelve(run: Run, shelf: Path) -> None:
    place = shelf / run.arm / run.path.name
    if run.path.is_symlink():  # only the link moves, and its run stays free for others
        _move(run.path, place)
    elif lock := run.lock_if_idle():
        with lock:
            _move(run.path, place)
            lock.folder = place  # its lease has moved with it
    else:
        raise UsageError(f"{run.path} was launched just now, so it stays. Run `ofenet cancel` first.")


def restore(shelf: Path) -> list[Run]:
    """Moves all of the shelf's runs back, or none."""
    shelf = Path(os.path.abspath(shelf))
    if not (shelf.is_dir() and shelf.parent.name == SET_ASIDE and shelf.name.startswith(_SHELF)):
        known = ", ".join(map(str, sorted(shelf.glob(f"{SET_ASIDE}/{_SHELF}*"))))
        raise UsageError(
            f"{shelf} is not a folder that `ofenet remove` made. "
            + (f"Give one of {known}." if known else f"Give one such as SWEEP/{SET_ASIDE}/{_SHELF}1.")
        )
    sweep = shelf.parent.parent
    # A launch since then may have given the same arm's folder another label.
    arms = {hash_in(arm.name): arm for arm in sweep.glob("*/") if hash_in(arm.name)}
    homes = {}
    for path in sorted(
        path for arm in shelf.glob("*/") for path in arm.iterdir() if path.name.startswith("seed")
    ):
        home = homes[path] = arms.get(hash_in(path.parent.name), sweep / path.parent.name) / path.name
        if os.path.lexists(home):
            raise UsageError(
                f"{home} has been launched again since. Nothing was moved. To have the older run back, "
                f"first run `ofenet remove {shlex.quote(str(home))}`."
            )
    for path, home in homes.items():
        _move(path, home)
    with contextlib.suppress(OSError):  # whatever else lies there stays
        shelf.rmdir()
        shelf.parent.rmdir()
    return list(map(Run, homes.values()))


def _move(path: Path, place: Path) -> None:
    place.parent.mkdir(exist_ok=True)
    shutil.move(path, place)
    with contextlib.suppress(OSError):  # an arm's folder goes with its last seed
        path.parent.rmdir()
