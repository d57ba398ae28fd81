"""A bounded pool of worker processes on this machine."""

import contextlib
import math
import resource
import time
from collections import Counter, deque
from collections.abc import Iterator
from typing import Literal

import psutil

from ofenet_exp.interfaces import Size
from ofenet_exp.launchers import allocation, gpu_support, worker
from ofenet_exp.launchers.machine import Machine
from ofenet_exp.launchers.plan import Plan, PlannedRun, Watcher
from ofenet_exp.launchers.supervision import WorkerProcess, catching
from ofenet_exp.runs import launchers
from ofenet_exp.runs.folder import ACTIVE, Run, stalled_seconds
from ofenet_exp.runs.run_lock import RunLock

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 60.0
_SLURM_POLL_SECONDS = 2.0


def memory_for_one_run(machine: Machine) -> int:
    """Under `ulimit -v`, a worker's libraries take as much of the address space as this process's do."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    room = math.inf if limit == resource.RLIM_INFINITY else limit - psutil.Process().memory_info().vms
    return int(min(machine.memory, room))


class LocalLauncher:
    """A launcher offers `check`, `at_once` and `launch`."""

    def __init__(self, *, workers: Size | Literal["auto"] | None = "auto") -> None:
        self._workers = workers
        self.machine = Machine.here()

    @staticmethod
    def check_device(device: str) -> str | None:
        """Only a local run uses this machine's GPUs."""
        if not device.startswith("cuda"):
            return None
        if allocation.lacks_gpus():
            return f"{allocation.NO_GPU}. Or use device=cpu."
        machine = Machine.here()
        for trouble in gpu_support.diagnose():
            if trouble.gpu in (None, *machine.gpus_for(device)):
                return f"{trouble.text} (or use device=cpu)."
        if machine.gpus_for(device):
            return None
        seen = f"only {len(machine.gpus)} GPUs, numbered from 0" if machine.gpus else "no GPU"
        return f"torch sees {seen} here. Use device=auto or device=cpu."

    def check(self, plan: Plan) -> Iterator[str]:
        """The reasons why this launcher cannot run the plan."""
        wants_any_gpu = any(planned.config["device"] == "auto" for planned in plan.pending)
        if wants_any_gpu and allocation.lacks_gpus():
            if gpu_support.visible_gpus():
                plan.notes.append(f"The runs train on the CPU: {allocation.NO_GPU}.")
        elif wants_any_gpu:
            for trouble in gpu_support.diagnose():
                if trouble.gpu is None:
                    plan.notes.append(f"The runs train on the CPU: {trouble.text}")
                elif trouble.gpu in self.machine.gpus:
                    instead = f"leave GPU {trouble.gpu} out of CUDA_VISIBLE_DEVICES, or use device=cpu"
                    yield f"device=auto: {trouble.text} (or {instead})."
        room = memory_for_one_run(self.machine)
        holder = "this SLURM job" if allocation.is_present() else "this machine"
        for planned in plan.pending:
            if problem := planned.checked.memory_problem(room, f"{holder}'s memory"):
                yield problem

    def at_once(self, plan: Plan) -> int:
        if isinstance(self._workers, int):
            return min(self._workers, len(plan.pending))
        needs = ((p.config["threads"], p.checked.memory_bytes(), p.config["device"]) for p in plan.pending)
        return min(*(self.machine.runs_that_fit(*need) for need in needs), len(plan.pending))

    def gpus_at_once(self, plan: Plan) -> int:
        return min(self.at_once(plan), len(self.machine.gpus_for(plan.shared["device"])))

    def launch(self, plan: Plan) -> int | None:
        """Returns when the runs have ended: None, or the exit status if there is nothing to conclude."""
        with launchers.register(plan.sweep) as launcher:
            stop_signal = Pool(plan.pending, self.at_once(plan), self.machine, launcher, plan.watcher).run()
        if stop_signal:
            rerun = plan.shared["rerun"]
            command = "The same command" if rerun == "none" else f"The command without rerun={rerun}"
            plan.watcher.say(f"Stopped. {command} continues the runs.")
            return 128 + stop_signal
        return None


class Pool:
    def __init__(
        self, pending: list[PlannedRun], workers: int, machine: Machine, launcher: str, watcher: Watcher
    ) -> None:
        self._waiting = deque(pending)
        self._workers, self._machine, self._launcher, self._watcher = workers, machine, launcher, watcher
        self._jobs: list[WorkerProcess] = []
        self._in_slurm: list[PlannedRun] = []
        self._slurm_due = 0.0
        self._signals: list[int] = []
        self._began = time.time()

    def run(self) -> int | None:
        """Returns the signal that stopped it, if one did."""
        with catching(worker.STOP_SIGNALS) as self._signals:
            try:
                self._enqueue_all()
                while (self._waiting or self._jobs or self._in_slurm) and not self._signals:
                    self._reap()
                    self._fill()
                    self._watcher.refresh(Run.recorded_status)
                    time.sleep(_POLL_SECONDS)
            finally:
                self._stop()
        return self._signals[0] if self._signals else None

    def _enqueue_all(self) -> None:
        for planned in self._waiting:
            if self._signals:
                return
            planned.set_aside_if_restarted()
            if lock := planned.run.lock_if_idle(wait_s=0):
                with lock:
                    if self._is_to_train(planned):
                        planned.enqueue(launcher=self._launcher)

    def _is_to_train(self, planned: PlannedRun) -> bool:
        """Another launcher may have finished the run, or seen it fail, since the plan was made."""
        status = planned.run.recorded_status()
        failed_meanwhile = status["state"] == "failed" and status.get("updated", 0) > self._began
        return not (planned.is_settled() or failed_meanwhile)

    def _fill(self) -> None:
        if time.monotonic() > self._slurm_due:
            self._waiting.extend(self._in_slurm)
            self._in_slurm, self._slurm_due = [], time.monotonic() + _SLURM_POLL_SECONDS
        busy = []
        while self._waiting and len(self._jobs) < self._workers and not self._signals:
            planned = self._waiting.popleft()
            run, before = planned.run, planned.run.recorded_status()
            if before.get("slurm") and run.status()["state"] in ACTIVE:
                self._in_slurm.append(planned)
            elif not (lock := run.lock()):
                busy.append(planned)
            elif run.recorded_status().get("slurm") != before.get("slurm"):  # submitted just now
                lock.close()
                self._in_slurm.append(planned)
            elif self._is_to_train(planned):
                self._jobs.append(self._start(planned, lock))
            else:
                lock.close()
        self._waiting.extendleft(reversed(busy))
        if busy and not self._jobs:
            self._watcher.say("Waiting for runs that another process is training.", once=True)
        if self._in_slurm and not self._jobs:
            self._watcher.say("Waiting for runs that are in SLURM. Ctrl-C leaves them there.", once=True)

    def _start(self, planned: PlannedRun, lock: RunLock) -> WorkerProcess:
        planned.enqueue(launcher=self._launcher)
        load = Counter(job.gpu for job in self._jobs)
        gpu = min(self._machine.gpus_for(planned.config["device"]), key=load.__getitem__, default=None)
        device = "cuda" if gpu else "cpu"
        return WorkerProcess(planned.run, lock, planned.config["threads"], gpu, "--device", device)

    def _reap(self) -> None:
        for job in [job for job in self._jobs if job.has_ended()]:
            self._jobs.remove(job)
            self._watcher.ended(job.run, job.conclude(was_stopped=bool(self._signals)))

    def _stop(self) -> None:
        if self._jobs:
            self._watcher.say("Stopping: the runs are saving their checkpoints. Ctrl-C again kills them.")
        for job in self._jobs:
            job.process.terminate()
        began = time.monotonic()
        # `timeout` and `make` pass one signal on twice, which is no second request.
        heard = len(self._signals)
        while self._jobs:
            if time.monotonic() - began < 0.5:
                heard = len(self._signals)
            elif len(self._signals) > heard or time.monotonic() - began > _GRACE_SECONDS:
                for job in self._jobs:
                    job.kill()
            for job in self._jobs:
                if (stalled_seconds(job.run.recorded_status()) or 0) > _GRACE_SECONDS:
                    job.kill()
            time.sleep(_POLL_SECONDS)
            self._reap()
        for run in (planned.run for planned in self._waiting if planned.run.exists()):
            with contextlib.suppress(OSError), run.lock() or contextlib.nullcontext() as lock:
                status = run.recorded_status()
                if lock and status["state"] == "queued" and status.get("launcher") == self._launcher:
                    run.mark("interrupted", "stopped before its turn")
