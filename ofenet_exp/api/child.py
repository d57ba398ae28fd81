"""The process that carries out a command for a Python caller. Its order is one line of standard input."""

import contextlib
import json
import os
import signal
import sys
import threading
from typing import Any

from ofenet_exp import cli
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.commands import launch


def _stop_with_caller() -> None:
    """The caller holds the other end of standard input, which closes however it dies."""
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait() -> None:
        os.read(lifeline, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()


def _import_as_caller(path: list[str]) -> None:
    """Workers inherit a script's own folder, and whatever the caller has added. They find the working one."""
    known = {os.getcwd(), *map(os.path.abspath, sys.path)}
    if added := [entry for entry in map(os.path.abspath, path) if entry not in known]:
        sys.path += added
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *added]))


def runs_of(plan: Any) -> list[str]:
    """A search's plan holds only its latest round, and its record the rest."""
    paths = [planned.run.path for planned in plan.runs]
    if record := getattr(plan, "record", None):
        paths[:0] = (plan.sweep / place for trial in record.trials for place in trial.runs)
    return list(map(str, dict.fromkeys(paths)))


def _answer(argv: list[str]) -> dict[str, Any]:
    plans: list[Any] = []
    try:
        status = launch.run(argv[1:], plans.append) if argv[0] == "launch" else cli.dispatch(argv)
    except UsageError as error:
        return {"problems": error.problems}
    except SystemExit as error:  # argparse has printed its objection
        return {"problems": []} if error.code else {"status": 0, "runs": []}
    except OSError as error:
        return {
            "os_error": [error.errno, error.strerror or str(error), error.filename and str(error.filename)]
        }
    return {"status": status, "runs": [path for plan in plans for path in runs_of(plan)]}


def main() -> int:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # an idle notebook ignores it, and so would we
    order = json.loads(sys.stdin.buffer.readline())
    os.set_inheritable(order["reply"], False)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding=order["encoding"], errors="backslashreplace")  # type: ignore[union-attr]
    _stop_with_caller()
    _import_as_caller(order["path"])
    with contextlib.suppress(KeyboardInterrupt), open(order["reply"], "w") as reply:
        json.dump(answer := _answer(order["argv"]), reply)
        return answer.get("status", 2)
    return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
