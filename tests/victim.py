"""A run that dies by SIGKILL, in a process that starts quickly."""

import multiprocessing
import os
import signal

from ofenet_exp.runs.folder import Run
from ofenet_exp.runs.metrics import read_metrics
from ofenet_exp.training.session import train


def _train_until_killed(path, step):
    run = Run(path)

    def strike():
        if any(row["step"] >= step for row in read_metrics(run.metrics_path)):
            os.kill(os.getpid(), signal.SIGKILL)

    with run.lock():
        train(run, strike, print)


def kill_at(planned, step):
    with planned.run.lock():
        planned.enqueue()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["ofenet_exp.training.session", "torch._dynamo"])
    victim = context.Process(target=_train_until_killed, args=(planned.run.path, step))
    victim.start()
    victim.join(120)
    assert victim.exitcode == -signal.SIGKILL
