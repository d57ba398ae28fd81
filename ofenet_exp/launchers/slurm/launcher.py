"""`launcher=slurm`: submit a sweep as job arrays, and perhaps follow it."""

import bisect
import os
import re
import shlex
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, TypeVar

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.launchers.plan import Plan, PlannedRun
from ofenet_exp.launchers.slurm import scheduler, submissions
from ofenet_exp.launchers.slurm.batch import JobArray, array_limit, longest_minutes, target_cluster
from ofenet_exp.launchers.slurm.follow import follow
from ofenet_exp.launchers.slurm.request import Request
from ofenet_exp.launchers.slurm.scheduler import SlurmError
from ofenet_exp.launchers.slurm.settings import Settings
from ofenet_exp.launchers.slurm.submissions import Submission
from ofenet_exp.runs import locks, provenance
from ofenet_exp.runs.folder import ACTIVE

_COMMANDS = ("sbatch", "srun", "squeue")
_COMPLETING_SECONDS = 90
Item = TypeVar("Item")


def _batched(items: Sequence[Item], count: int) -> list[Sequence[Item]]:
    return [items[start : start + count] for start in range(0, len(items), count)]


def _remedy(error: SlurmError, request: Request) -> str:
    if re.search("(Max|Grp)Submit", str(error)):
        return "Your jobs fill the cluster's submit limit. Launch again once one of them has ended."
    return (
        f"Each job asks for {request.describe()}. Change the launcher.* keys to what the cluster offers: "
        "`sinfo -o '%P %G %c %m %l'` lists it."
    )


class SlurmLauncher(Settings):
    def check(self, plan: Plan) -> Iterator[str]:
        yield from (problems := list(self.problems()))
        if not plan.pending:
            return
        request = Request(self, plan.pending)
        plan.notes += request.notes()
        yield from request.problems()
        missing = next((command for command in _COMMANDS if not shutil.which(command)), None)
        if plan.shared["dry_run"]:
            unchecked = f" (unchecked, since there is no {missing} here)" if missing else ""
            plan.notes.append(f"Each job would ask for {request.describe()}{unchecked}")
        elif missing:
            yield f"launcher=slurm: {missing} is not on the PATH. Use a login node, or launcher=local."
        if not (missing or problems):
            yield from self._objections_of_the_cluster(plan, request)

    def _objections_of_the_cluster(self, plan: Plan, request: Request) -> Iterator[str]:
        runs = [planned for planned in plan.pending if planned.action != "in SLURM"]
        if not runs:
            return
        try:
            JobArray(self._new_submission(plan), 1, self, request.options).try_out()
        except SlurmError as error:
            yield f"launcher=slurm: {error}. {_remedy(error, request)}"
        # Many clusters accept such a job, and then never start it.
        longest = longest_minutes(request.options.get("partition") or os.environ.get("SBATCH_PARTITION"))
        if longest is not None and self.timeout_min > longest:
            excess = (
                f"launcher.timeout_min={self.timeout_min}: the partition's time limit is {longest} minutes. "
                "Lower it, since longer runs are requeued"
            )
            if "qos" in request.options:
                plan.notes.append(f"{excess}, unless your QOS lifts the limit.")
            else:
                yield f"{excess}, or name a launcher.qos that lifts the limit."

    def at_once(self, plan: Plan) -> int:
        return min(len(plan.pending), self.array_parallelism * self.runs_per_job)

    def gpus_at_once(self, plan: Plan) -> int:
        return -(-self.at_once(plan) // self.runs_per_job)

    def launch(self, plan: Plan) -> int | None:
        with submissions.turn(plan.sweep, plan.watcher.say) as turn:
            _await_completing_jobs(plan)
            if not self._submit_all(plan, turn):
                return 1
        if self.wait:
            return follow(plan)
        sweep = shlex.quote(str(plan.sweep))
        plan.watcher.say(f"To follow the sweep: ofenet status {sweep}\nTo stop it: ofenet cancel {sweep}")
        return int(any(planned.action in ("diverged", "damaged") for planned in plan.runs))

    def _new_submission(self, plan: Plan) -> Submission:
        readable = re.sub(r"[^A-Za-z0-9_.-]+", "_", self.name or plan.sweep.name).lstrip(".-")[:40]
        return Submission(plan.sweep / submissions.FOLDER / f"{readable or 'ofenet'}-{uuid.uuid4().hex[:10]}")

    def _submit_all(self, plan: Plan, turn: BinaryIO) -> bool:
        """Whether SLURM took every array."""
        for planned in plan.pending:
            planned.set_aside_if_restarted()
        unsettled = [planned for planned in plan.pending if not planned.is_settled()]
        runs = [planned for planned in unsettled if planned.run.status()["state"] not in ACTIVE]
        if busy := len(unsettled) - len(runs):
            plan.watcher.say(f"Left as they are: {counted(busy, 'run')} already queued or running.")
        if not runs:
            return True
        request, packs, longest = Request(self, runs), _batched(runs, self.runs_per_job), array_limit()
        options, previous, all_at_once = request.options, None, len(packs) <= self.array_parallelism
        jobs: list[tuple[Submission, int]] = []
        while packs:
            if previous and not all_at_once:  # SLURM's own limit is for each array
                after = filter(None, [request.options.get("dependency"), f"afterany:{previous}"])
                options = {**request.options, "dependency": ",".join(after)}
            submission = self._new_submission(plan)
            count = self._room(submission, min(len(packs), longest), options)
            if not count and jobs:
                break
            tasks, packs = packs[: count or 1], packs[count or 1 :]
            try:
                array = JobArray(submission, len(tasks), self, options)
                previous, marked = self._submit(array, submission, tasks, request, turn)
            except SlurmError as error:
                if not previous:
                    raise UsageError(f"launcher=slurm: {error}. Once that is mended, launch again.") from None
                plan.watcher.say(f"error: {error}. The same command submits the remaining runs.")
                return False
            jobs += [(submission, task) for task in range(len(tasks))]
            plan.watcher.say(
                f"Submitted {counted(marked, 'run')} in {counted(len(tasks), 'job')} as array {previous}."
            )
            if missed := sum(map(len, tasks)) - marked:
                plan.watcher.say(f"Left out {counted(missed, 'run')} that another process has in hand.")
        if packs:
            dealt = counted(_deal(packs, jobs), "run")
            plan.watcher.say(
                f"The cluster takes no more jobs of yours, so these train the other {dealt} in turn."
            )
        plan.watcher.say(f"Each job asks for {request.describe()}")
        return True

    def _room(self, submission: Submission, wanted: int, options: dict[str, Any]) -> int:
        """How many of these jobs the cluster would take now. Limits lie in many places, so it is asked."""

        def refuses(tasks: int) -> bool:
            try:
                JobArray(submission, tasks, self, options).try_out()
            except SlurmError:
                return True
            return False

        return bisect.bisect_left(range(1, wanted), True, key=refuses) if refuses(wanted) else wanted

    def _submit(
        self,
        array: JobArray,
        submission: Submission,
        tasks: Sequence[Sequence[PlannedRun]],
        request: Request,
        turn: BinaryIO,
    ) -> tuple[str, int]:
        """The array's id, and how many runs it holds.

        The runs are marked first. If `sbatch` is never reached, no job has their mark, so they are free.
        """
        submission.path.mkdir()
        submitting = locks.acquire(submission.lock_path, wait_s=10)
        assert submitting, "only readers know this lock, and they let go at once"
        with submitting:
            submission.write(
                sweep=str(submission.sweep),
                code=provenance.code_digest(),
                user=os.getuid(),
                home=scheduler.local_cluster(),
                cluster=target_cluster(),
                at_once=self.runs_per_job,
                has_gpus=request.has_gpus,
                signal_delay_s=self.signal_delay_s,
                max_stalls=self.max_num_timeout,
                tasks=[list(map(_place, pack)) for pack in tasks],
            )
            marked = sum(
                _assign(planned, submission, task) for task, pack in enumerate(tasks) for planned in pack
            )
            array_id, cluster = array.queue(held=[turn, submitting])
            submission.write(array=array_id, cluster=cluster)
        return array_id, marked


def _place(planned: PlannedRun) -> str:
    return f"{planned.run.arm}/{planned.run.path.name}"


def _deal(packs: Sequence[Sequence[PlannedRun]], jobs: Sequence[tuple[Submission, int]]) -> int:
    """Adds runs to jobs that are queued already. Returns how many."""
    # Each round starts one job further on, or a job could get every seed of the slowest arm.
    places = [jobs[(number + number // len(jobs) + 1) % len(jobs)] for number in range(len(packs))]
    records = {submission: submission.read()["tasks"] for submission, _ in jobs}
    for pack, (submission, task) in zip(packs, places, strict=True):
        records[submission][task] += map(_place, pack)
    for submission, tasks in records.items():
        submission.write(tasks=tasks)
    return sum(
        _assign(planned, *place) for pack, place in zip(packs, places, strict=True) for planned in pack
    )


def _assign(planned: PlannedRun, submission: Submission, task: int) -> bool:
    """False if a local launcher has come between."""
    if not (lock := planned.run.lock_if_idle()):
        return False
    with lock:
        if planned.is_settled():
            return False
        planned.enqueue(slurm={"submission": submission.name, "task": task})
    return True


def _await_completing_jobs(plan: Plan) -> None:
    """Only afterwards does SLURM tell a job that was cancelled from one that was requeued."""
    deadline = time.monotonic() + _COMPLETING_SECONDS
    while any(job.state == "COMPLETING" for job in submissions.look(plan.sweep).live):
        if time.monotonic() > deadline:
            plan.watcher.say(
                "Some jobs are slow to end. If they were cancelled, launch again once they have gone."
            )
            return
        time.sleep(2)
