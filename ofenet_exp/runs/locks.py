"""Locks that the kernel frees when their holder dies, so that none is ever stale.

Plain `flock`, because a launcher hands its lock to a worker as an open file.
"""

import fcntl
import os
import time
from pathlib import Path
from typing import BinaryIO

from ofenet_exp.basics.errors import UsageError


def acquire(path: Path, wait_s: float = 0.0) -> BinaryIO | None:
    """The locked file, which frees the lock when closed; None when another process holds it."""
    file = path.open("a+b")
    deadline = time.monotonic() + wait_s
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return file
        except BlockingIOError:
            if time.monotonic() >= deadline:
                file.close()
                return None
            time.sleep(0.02)
        except OSError as error:
            file.close()
            raise UsageError(
                f"Cannot lock {path}: {error.strerror}. Set root= to a file system that supports flock."
            ) from error


def is_held(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
