"""`launcher.wait=true`: show a submitted sweep until it ends. The jobs do not depend on this process."""

import shlex
import signal
import time

from ofenet_exp.runs import submissions
from ofenet_exp.runs.folder import ACTIVE
from ofenet_exp.sweep.display import Display
from ofenet_exp.sweep.plan import Plan

_POLL_SECONDS = 1.0


def follow(plan: Plan) -> int | None:
    """None once the runs have ended, or the exit status after Ctrl-C."""
    waiting = [planned.run for planned in plan.pending]
    statuses = {planned.run: planned.run.status() for planned in plan.runs}
    try:
        with Display(list(statuses), read=lambda runs: statuses) as display:
            while waiting:
                began = time.monotonic()
                for run in waiting:
                    status = statuses[run] = run.status()
                    if status["state"] not in ACTIVE:
                        display.ended(run, status)
                    elif status.get("job_state") == submissions.UNKNOWN:
                        display.say_once(f"Still waiting, though {status['job_reason']}.")
                if waiting := [run for run in waiting if statuses[run]["state"] in ACTIVE]:
                    display.refresh()
                    # Thousands of files are read less often, to spare a shared file system.
                    time.sleep(min(30.0, max(_POLL_SECONDS, 10 * (time.monotonic() - began))))
    except KeyboardInterrupt:
        print(f"The jobs go on. To stop them: ofenet cancel {shlex.quote(str(plan.sweep))}")
        return 128 + signal.SIGINT
    return None
