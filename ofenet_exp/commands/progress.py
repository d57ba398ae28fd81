"""A sweep's progress: a live table on a terminal, and plain lines now and then anywhere else."""

import contextlib
import sys
import time
from collections.abc import Callable, Sequence
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ofenet_exp.basics.text import printable, table
from ofenet_exp.commands import tables
from ofenet_exp.launchers.plan import Watcher
from ofenet_exp.runs.folder import Run, Status

_LIVE_SECONDS = 0.5
_FIRST_LINE_SECONDS, _LINE_SECONDS = 10.0, 60.0
_LOG_TAIL_LINES = 12


class Display(Watcher):
    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        self._names: dict[Run, str] = {}
        self._said: set[str] = set()
        self._live = (
            Live(console=Console(), auto_refresh=False, transient=True) if sys.stdout.isatty() else None
        )
        self._pause = _LIVE_SECONDS if self._live else _FIRST_LINE_SECONDS
        self._due = time.monotonic() + self._pause

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            with contextlib.suppress(OSError):
                self._live.stop()

    def say(self, text: str, once: bool = False) -> None:
        if not (once and text in self._said):
            self._said.add(text)
            with contextlib.suppress(OSError):  # a closed terminal or pipe is no reason to lose runs
                print(text, flush=True)

    def warn(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def begin(self, runs: list[Run]) -> None:
        self._runs, self._names = runs, {}

    def _arm_names(self) -> dict[Run, str]:
        self._names = self._names or tables.arm_names({run: run.recorded_status() for run in self._runs})
        return self._names

    def _say_which_parts_are_fast(self, status: Status) -> None:
        if parts := status.get("parts"):
            fast, slow = (printable(", ".join(parts[kind])) or "none" for kind in ("fast", "autograd"))
            self.say(f"Fast parts: {fast}. By autograd: {slow}.", once=True)

    def ended(self, run: Run, status: Status) -> None:
        names = self._arm_names()
        self._say_which_parts_are_fast(status)
        if status["state"] == "finished":
            self.say(f"{tables.run_name(run, names)} finished: return {status['return']:,.1f}")
        elif status["state"] == "interrupted":
            cause = f": {status['reason']}" if status.get("job") else ""
            self.say(f"{tables.run_name(run, names)} interrupted at step {status['step']}{cause}")
        else:
            self.say(tables.trouble(run, status, names) + (_tail(run) if status["state"] == "failed" else ""))

    def refresh(self, read: Callable[[Run], Status]) -> None:
        began = time.monotonic()
        if began < self._due:
            return
        statuses = {run: read(run) for run in self._runs}
        running = [(run, status) for run, status in statuses.items() if status["state"] == "running"]
        for _, status in running:
            self._say_which_parts_are_fast(status)
        rows = [tables.run_row(run, status, self._arm_names()) for run, status in running]
        if self._live:
            text = f"{table(tables.RUN_HEADER, rows)}\n{tables.count_states(statuses)}"
            with contextlib.suppress(OSError):
                self._live.start()
                self._live.update(Text(text, no_wrap=True), refresh=True)
        else:
            lines = ["{}: {}, step {}, return {}, {} steps/s, {} left".format(*row) for row in rows]
            self.say("\n  ".join([f"[{time.strftime('%H:%M:%S')}] {tables.count_states(statuses)}", *lines]))
            self._pause = min(2 * self._pause, _LINE_SECONDS)
        # Reading thousands of files must not take a core from the runs.
        self._due = time.monotonic() + max(self._pause, 50 * (time.monotonic() - began))


def _tail(run: Run) -> str:
    with contextlib.suppress(OSError), run.log_path.open("rb") as log:
        log.seek(max(0, run.log_path.stat().st_size - 4000))
        lines = log.read().decode(errors="replace").splitlines()[-_LOG_TAIL_LINES:]
        return "".join(f"\n  | {printable(line)[:200]}" for line in lines)
    return ""
