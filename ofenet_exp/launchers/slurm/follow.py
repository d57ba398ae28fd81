"""`launcher.wait=true`: show a submitted sweep until it ends. The jobs do not depend on this process."""

import shlex
import signal
import time

from ofenet_exp.launchers.plan import Plan
from ofenet_exp.launchers.slurm import submissions
from ofenet_exp.runs.folder import ACTIVE

_POLL_SECONDS = 1.0


def follow(plan: Plan) -> int | None:
    """None once the runs have ended, or the exit status after Ctrl-C."""
    waiting = [planned.run for planned in plan.pending]
    statuses = {planned.run: planned.run.status() for planned in plan.runs}
    try:
        while waiting:
            began = time.monotonic()
            for run in waiting:
                status = statuses[run] = run.status()
                if status["state"] not in ACTIVE:
                    plan.watcher.ended(run, status)
                elif status.get("job_state") == submissions.UNKNOWN:
                    plan.watcher.say(f"Still waiting, though {status['job_reason']}.", once=True)
            if waiting := [run for run in waiting if statuses[run]["state"] in ACTIVE]:
                plan.watcher.refresh(statuses.__getitem__)
                # Thousands of files are read less often, to spare a shared file system.
                time.sleep(min(30.0, max(_POLL_SECONDS, 10 * (time.monotonic() - began))))
    except KeyboardInterrupt:
        plan.watcher.say(f"The jobs go on. To stop them: ofenet cancel {shlex.quote(str(plan.sweep))}")
        return 128 + signal.SIGINT
    return None
