"""Launches and reports from Python.

Each is its command, in a process of its own. Signal handlers, Hydra and Matplotlib's style belong to a whole
process, and a notebook's would also keep the user's modules as they were before an edit.
"""

import codecs
import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import pandas as pd

from ofenet_exp.api.tables import AnyPath, Paths, flat_paths, table_of_runs
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.report.output import PAGE, default_folder
from ofenet_exp.runs.folder import Run
from ofenet_exp.runs.provenance import import_path

_POLL_SECONDS = 0.1
_TAIL = 2000


def launch(overrides: Sequence[str] | str) -> pd.DataFrame:
    """Does what `ofenet launch -m` does with these words, and returns `load_runs` of its runs.

    Bad settings raise a ValueError before anything is written. A run that fails does not raise: see `state`.
    An interrupt lets the runs save, and is then raised. The same call continues them.
    """
    words = shlex.split(overrides) if isinstance(overrides, str) else map(str, overrides)
    answer = _carry_out(["launch", "-m", *words])
    planned = [Run(Path(path)) for path in answer["runs"]]
    runs = [run for run in planned if run.exists()]
    if answer["status"] and (missing := len(planned) - len(runs)):
        warnings.warn(f"The launch ended before it had queued {counted(missing, 'run')}.", stacklevel=2)
    return table_of_runs(runs)


def write_report(*paths: Paths, out: AnyPath | None = None, **options: Any) -> Path:
    """Does what `ofenet report` does, and returns the path of the page. Bad input raises a ValueError.

    The options are its flags: `baseline="SAC"`, `step=50_000`, `rename_env={"old": "new"}`. A list
    repeats a flag: `exclude=["TD3", "agent=sac seed=3"]`.
    """
    inputs = [path.absolute() for path in flat_paths(paths)]
    folder = default_folder(inputs) if out is None else Path(out).expanduser().absolute()
    _carry_out(["report", *map(str, inputs), *_flags({"out": folder, **options})])
    return folder / PAGE


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping):
            yield from (str(word) for pair in value.items() for word in (flag, *pair))
        elif isinstance(value, list | tuple):
            yield from (f"{flag}={each}" for each in value)
        elif value is not None:
            yield f"{flag}={value}"


def _carry_out(argv: list[str]) -> dict[str, Any]:
    """The process stays in this one's group, so a terminal's or a notebook's interrupt reaches it too."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as reply:
        order = {
            "argv": argv,
            "path": list(map(str, sys.path)),
            "encoding": encoding,
            "reply": reply.fileno(),
        }
        with subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "ofenet_exp.api.child"],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=os.environ | import_path(),
            pass_fds=[reply.fileno()],
        ) as process:
            assert process.stdin
            process.stdin.write(json.dumps(order).encode() + b"\n")
            process.stdin.flush()
            tail = _follow(process, output, encoding)
        reply.seek(0)
        answer = json.loads(reply.read() or "{}")
    if "problems" in answer:
        raise UsageError(*answer["problems"] or tail.splitlines()[-1:])
    if "os_error" in answer:
        raise OSError(*answer["os_error"])
    if "status" not in answer:
        raise RuntimeError(f"`ofenet {argv[0]}` ended with status {process.returncode}.\n{tail}")
    return answer


def _follow(process: subprocess.Popen[bytes], output: IO[bytes], encoding: str) -> str:
    """Passes its output on from this thread, by which a notebook finds the cell. Returns the end of it."""
    decode, read, tail = codecs.getincrementaldecoder(encoding)("replace").decode, 0, ""
    interrupted = False
    while True:
        try:
            ended = process.poll() is not None
            if new := os.pread(output.fileno(), 2**16, read):
                read, text = read + len(new), decode(new)
                tail = (tail + text)[-_TAIL:]
                with contextlib.suppress(OSError):  # a closed terminal is no reason to stop runs
                    print(text, end="", flush=True)
            elif ended:
                break
            else:
                time.sleep(_POLL_SECONDS)
        except KeyboardInterrupt:  # it may have been for this process alone
            interrupted = True
            process.send_signal(signal.SIGINT)
    if interrupted or process.returncode in (128 + signal.SIGINT, -signal.SIGINT):
        raise KeyboardInterrupt
    return tail
