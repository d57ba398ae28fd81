"""The local launchers that are at work on a sweep."""

import contextlib
import json
import os
import socket
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ofenet_exp.runs import locks

FOLDER = ".launchers"


@contextlib.contextmanager
def register(sweep: Path) -> Iterator[str]:
    """Announce this process as a launcher of the sweep; yields its id."""
    path = sweep / FOLDER / uuid.uuid4().hex[:12]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"host": socket.gethostname(), "pid": os.getpid()}))
    lock = locks.acquire(path, wait_s=10)
    try:
        yield path.name
    finally:
        path.unlink(missing_ok=True)
        if lock:
            lock.close()


def is_alive(sweep: Path, launcher: str) -> bool:
    return locks.is_held(sweep / FOLDER / launcher)


def living(sweep: Path) -> list[dict[str, Any]]:
    """The `host` and `pid` of each live launcher."""
    found = []
    for path in (sweep / FOLDER).glob("*"):
        with contextlib.suppress(FileNotFoundError):
            if locks.is_held(path):
                found.append(json.loads(path.read_text()))
    return found
