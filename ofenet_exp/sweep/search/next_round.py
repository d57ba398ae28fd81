"""The process in which a SLURM job goes on with its search."""

import os
import shutil
import sys
import time
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.launchers.plan import Watcher
from ofenet_exp.launchers.slurm.launcher import SlurmLauncher
from ofenet_exp.runs import launch_code
from ofenet_exp.runs.search_record import FOLDER, read_record, record_lock
from ofenet_exp.sweep.launch import conclude, launch, prepare
from ofenet_exp.sweep.search.driver import SearchPlan, stored_command

_PAUSES = (20, 60)  # seconds, after SLURM has refused the round


class _Log(Watcher):
    def say(self, text: str, once: bool = False) -> None:
        print(text)


def _go_on(sweep: Path) -> int:
    record = read_record(sweep)
    assert record, "the job has just read it"
    source, words, workdir = stored_command(record)
    os.chdir(workdir)
    sys.path.append(workdir)
    plan, launcher = prepare(source, words, code=launch_code.read(sweep / FOLDER), continued=record)
    if not (isinstance(plan, SearchPlan) and plan.sweep.exists() and plan.sweep.samefile(sweep)):
        raise UsageError("the files of its command have changed, and no longer give this search")
    if not isinstance(launcher, SlurmLauncher):
        return 0  # a later launch has taken the search elsewhere
    plan.command, plan.watcher, launcher.wait = None, _Log(), False
    if (status := launch(plan, launcher)) is None:
        print(f"The search has ended. Report: {conclude(plan).report}")
    return status or 0


def main() -> int:
    sweep, pauses = Path(sys.argv[1]), list(_PAUSES)
    while True:
        try:
            return _go_on(sweep)
        except (UsageError, OSError) as error:
            print(f"error: {error}")
            if pauses and str(error).startswith("launcher=slurm") and shutil.which("sbatch"):
                time.sleep(pauses.pop(0))
                continue
            with record_lock(sweep):
                if record := read_record(sweep):
                    record.halt = f"its job could not submit the next round: {error}"
                    record.write(sweep)
            return 1


if __name__ == "__main__":
    raise SystemExit(main())
