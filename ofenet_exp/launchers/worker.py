"""The process that trains one run. It reads nothing but the run's folder."""

import argparse
import contextlib
import faulthandler
import math
import os
import signal
import socket
import sys
import threading
import time
import traceback
from pathlib import Path
from types import FrameType

from ofenet_exp.basics.errors import UsageError, described, is_out_of_gpu_memory
from ofenet_exp.basics.processes import adopt_orphans, end_descendants, handle_but_not_in_children
from ofenet_exp.launchers.startup import quick_imports
from ofenet_exp.runs import launch_code, user_modules
from ofenet_exp.runs.files import is_disk_full
from ofenet_exp.runs.folder import STALL_SECONDS, Run
from ofenet_exp.runs.provenance import import_path
from ofenet_exp.runs.run_lock import lease_of

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# SLURM sends it to every process of a job; it is for the job's supervisor to act on.
TIME_WARNING = signal.SIGUSR2
# A worker that is stuck in its simulator still ends this long after its launcher.
_ORPHAN_SECONDS = 30
_EXIT_STATUS = {"finished": 0, "failed": 1, "diverged": 3, "interrupted": 4}
EXIT_DISK_FULL = 5
DISK_FULL = (
    "the disk is full. Free some space (`ofenet prune` helps) and launch again; the last checkpoint is intact"
)
_GPU_FULL = (
    "the GPU ran out of memory. Lower launcher.{}, so that fewer runs share it, and launch again; "
    "the last checkpoint is intact"
)


def command(run: Run, *options: str) -> list[str]:
    # -P keeps a file in the working folder from shadowing a library.
    return [sys.executable, "-P", "-u", "-m", "ofenet_exp.launchers.worker", str(run.path), *options]


def environment(threads: int) -> dict[str, str]:
    """What a worker needs on top of its launcher's environment."""
    variables = {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS")}
    return {**variables, **import_path()}


class StopRequest:
    """Handlers only set a flag; the loop saves and stops between two steps."""

    def __init__(self) -> None:
        self.reason: str | None = None

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        self.reason = self.reason or f"stopped by {signal.Signals(number).name}"

    def listen(self) -> None:
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        handle_but_not_in_children(
            set(STOP_SIGNALS) - ({signal.SIGHUP} if under_nohup else set()), self.on_signal
        )
        signal.signal(TIME_WARNING, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (*STOP_SIGNALS, TIME_WARNING))

    def follow_launcher(self) -> None:
        """The launcher holds the other end of standard input, which closes however it dies."""

        def wait() -> None:
            while os.read(0, 1):
                pass
            self.reason = self.reason or "its launcher went away"
            signal.alarm(_ORPHAN_SECONDS)

        threading.Thread(target=wait, daemon=True).start()


class StallWatch:
    """Writes every thread's stack to the log when the loop stands still, even in code that holds the GIL."""

    def __init__(self) -> None:
        self._armed_at, self._patience = -math.inf, float(STALL_SECONDS)

    def beat(self) -> bool:
        """True once a second."""
        if (waited := time.monotonic() - self._armed_at) < 1:
            return False
        if self._patience < waited < math.inf:  # it was only slow, and may be so every time
            self._patience = 2 * waited
        self._armed_at = time.monotonic()
        faulthandler.dump_traceback_later(self._patience)
        return True


def _check_gpu(run: Run, device: str, expected: bool) -> None:
    """A login node has no GPU to check at submission, so the job is the first to find out."""
    import torch

    from ofenet_exp.launchers import gpu_support

    if device == "cpu":
        return
    seen, troubles = gpu_support.visible_gpus(), gpu_support.diagnose()
    if seen:
        index = int(device.partition(":")[2] or 0)
        for trouble in troubles:
            if trouble.gpu in (None, *seen[index : index + 1]):  # its first tensor would crash the run
                raise UsageError(
                    f"device={device} on {socket.gethostname()}: {trouble.text} (or use device=cpu)"
                )
        return
    blind = f"torch {torch.__version__} sees no GPU on {socket.gethostname()}"
    why = troubles[0].text if troubles else "Check its CUDA build against the node's driver"
    if device != "auto":
        raise UsageError(f"device={device}: {blind}. {why} (or use device=cpu)")
    if expected:
        note = f"Its job has a GPU, but {blind}, so it trained on the CPU. device=cuda fails instead."
        run.note(f"{note} {why}" if troubles else note)


def work(run: Run, stop: StopRequest, device: str | None = None, expect_gpu: bool = False) -> int:
    """Train, record how it ended, and return the exit status. The caller holds the run's lock."""
    try:
        config, lease = run.config(), lease_of(run.path)
        sys.path.append(config["origin"]["workdir"])
        with quick_imports():
            from ofenet_exp.training.session import train  # slow, so after the handlers are in place

        _check_gpu(run, device or config["device"], expect_gpu)
        watch = StallWatch()

        def stop_reason() -> str | None:
            if watch.beat() and (holder := lease_of(run.path)) and holder != lease:
                os._exit(_EXIT_STATUS["interrupted"])  # the folder is another node's now, so nothing is saved
            return stop.reason

        user_modules.watch(launch_code.read(run.path / "code"))
        watch.beat()
        return _EXIT_STATUS[train(run, stop_reason, print, device)]
    except (Exception, SystemExit) as error:
        disk_full = is_disk_full(error)
        reason = str(error) if isinstance(error, UsageError) else described(error)
        if is_out_of_gpu_memory(error):
            reason = _GPU_FULL.format("runs_per_job" if run.recorded_status().get("slurm") else "workers")
        with contextlib.suppress(OSError):
            run.mark("failed", DISK_FULL if disk_full else reason, phase=None, seconds_left=None)
        with contextlib.suppress(OSError):
            traceback.print_exc()
        return EXIT_DISK_FULL if disk_full else _EXIT_STATUS["failed"]


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("run", type=Path)
    parser.add_argument("--lock", type=int, required=True, help="the open file of the run's lock")
    parser.add_argument("--device")
    parser.add_argument("--expect-gpu", action="store_true", help="note it if device=auto finds none")
    args = parser.parse_args()
    os.set_inheritable(args.lock, False)
    faulthandler.enable()
    stop = StopRequest()
    stop.listen()
    stop.follow_launcher()
    adopt_orphans()
    status = work(Run(args.run), stop, args.device, args.expect_gpu)
    end_descendants()
    return status


if __name__ == "__main__":
    raise SystemExit(main())
