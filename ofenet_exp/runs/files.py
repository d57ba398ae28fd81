"""Atomic writes and format versions, for everything that a run stores."""

import errno
import os
from pathlib import Path

from ofenet_exp.basics.errors import UsageError

FORMAT = 3


def check_format(found: object, path: Path) -> None:
    if not isinstance(found, int) or found > FORMAT:
        raise UsageError(
            f"{path} has format {found!r}, and this release reads up to {FORMAT}. Upgrade ofenet-exp."
        )


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_atomically(path: Path, *parts: bytes | memoryview, durable: bool = True) -> None:
    """Readers see the old content or the new, never a mix. `durable` also survives a power cut."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(parts)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        error.filename = str(path)
        raise
    if durable:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
