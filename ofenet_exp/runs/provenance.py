"""Which code, libraries and machine trained a run."""

import contextlib
import functools
import hashlib
import json
import os
import platform
import subprocess
from importlib import metadata
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
CHECKOUT = PACKAGE.parent if (PACKAGE.parent / "launch.py").is_file() else None
_LIBRARIES = ("ofenet-exp", "torch", "numpy", "gymnasium", "pybullet", "mujoco")


@functools.cache
def commit() -> str | None:
    """The checkout's commit, with `-dirty` for uncommitted edits, or the commit that pip installed."""
    with contextlib.suppress(OSError, subprocess.SubprocessError, metadata.PackageNotFoundError):
        if CHECKOUT is None:
            source = json.loads(metadata.distribution("ofenet-exp").read_text("direct_url.json") or "{}")
            return source.get("vcs_info", {}).get("commit_id")

        def git(*arguments: str) -> str:
            command = ["git", "--no-optional-locks", *arguments]
            return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=True).stdout

        edited = git("status", "--porcelain", "--untracked-files=no")
        return git("rev-parse", "HEAD").strip() + ("-dirty" if edited else "")
    return None


@functools.cache
def code_digest() -> str:
    """Changes with any edit of the package's source, committed or not."""
    return hashlib.sha256(
        b"".join(map(Path.read_bytes, sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.c")])))
    ).hexdigest()[:12]


def import_path() -> dict[str, str]:
    """Makes a new process import the code that planned the run, even if another copy is installed."""
    paths = [str(CHECKOUT), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths))} if CHECKOUT else {}


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found


def processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
