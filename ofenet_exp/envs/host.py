"""The processes behind `IsolatedInstance`. The nursery forks a keeper, and the keeper forks the instance."""

import atexit
import contextlib
import ctypes
import faulthandler
import os
import random
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, NoReturn

import numpy as np

from ofenet_exp.basics.errors import TaskFailed, UsageError, described
from ofenet_exp.basics.processes import adopt_orphans, end_descendants, handle_but_not_in_children
from ofenet_exp.envs.instance import Instance
from ofenet_exp.envs.isolated import SHOW_STACK, Line
from ofenet_exp.envs.wrappers import MASK, SUCCESS
from ofenet_exp.runs import user_modules

# SLURM sends these to every process of a job. The worker acts on them, and needs the task until it has.
_FOR_THE_WORKER = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)
_LAST_SECONDS = 3.0


class _GlobalGenerators:
    """Seeds Python's, NumPy's and torch's. As an import hook, it seeds a torch that comes later."""

    def __init__(self, seed: int) -> None:
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self._seed = seed
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)

    def find_spec(self, name: str, *where: Any) -> ModuleSpec | None:
        if name != "torch" or not (spec := PathFinder.find_spec(name)) or not spec.loader:
            return None
        execute = spec.loader.exec_module

        def execute_and_seed(module: Any) -> None:
            execute(module)
            module.manual_seed(self._seed)

        spec.loader.exec_module = execute_and_seed  # type: ignore[method-assign]
        return spec


def _answer(instance: Instance, generators: _GlobalGenerators, method: str, arguments: tuple) -> Any:
    if method == "reset":
        instance.env  # noqa: B018 - built first, so that its constructor always draws from the same seed
        generators.seed(*arguments)
    result = getattr(instance, method)(*arguments)
    if method not in ("reset", "step"):
        return result
    *values, info = result  # the rest of an info may be large, or impossible to send
    return (*values, {key: info[key] for key in (MASK, *SUCCESS) if key in (info or ())})


def _sendable(error: BaseException) -> UsageError:
    known = isinstance(error, UsageError)
    sent = type(error)(str(error)) if known else TaskFailed(described(error))
    sent.add_note(f"In the task's process:\n{''.join(traceback.format_exception(error))}")
    return sent  # type: ignore[return-value]


def _serve(line: Line) -> None:
    faulthandler.enable()
    faulthandler.register(SHOW_STACK)
    os.register_at_fork(after_in_child=line.close)  # or a simulator's child would hide its parent's death
    line.send(os.getpid())
    task, seed, environment, folder, sys.path[:], pinned = line.recv()
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    user_modules.watch(pinned, for_a_task=True)
    instance, method = Instance(task), None
    sys.meta_path.insert(0, generators := _GlobalGenerators(seed))
    try:
        while method != "close":
            method, arguments = line.recv()
            try:
                line.send((_answer(instance, generators, method, arguments), None, user_modules.imported))
            except (Exception, SystemExit) as error:
                line.send((None, _sendable(error), user_modules.imported))
            user_modules.imported.clear()
    finally:
        instance.close()
        atexit._run_exitfuncs()  # a simulator may free its licence or its files there
        ctypes.CDLL(None).fflush(None)


def _keep(line: int, leash: int, output: int, errors: int) -> None:
    """Outlives the instance and ends all that it started, however it or its worker ends."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    adopt_orphans()
    os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)  # standard input, as the lowest free number
    for source, target in ((output, 1), (errors, 2)):
        os.dup2(source, target)
        os.close(source)
    for descriptor in (line, leash):
        os.set_inheritable(descriptor, False)
    instance = _fork(lambda: _serve(Line(line)), closing=leash)
    os.close(line)

    def follow_leash() -> None:
        with contextlib.suppress(OSError):
            os.read(leash, 1)
        time.sleep(_LAST_SECONDS)
        os.kill(instance, signal.SIGKILL)

    threading.Thread(target=follow_leash, daemon=True).start()
    while (ended := os.wait())[0] != instance:
        pass
    end_descendants()
    os.write(leash, str(os.waitstatus_to_exitcode(ended[1])).encode())


def _fork(work: Callable[[], object], closing: int) -> int:
    if pid := os.fork():
        return pid
    os.close(closing)
    handle_but_not_in_children(_FOR_THE_WORKER, lambda number, frame: None)
    try:
        with contextlib.suppress(EOFError, ConnectionError):  # the worker has gone
            work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def main() -> NoReturn:
    for number in (*_FOR_THE_WORKER, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    requests = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        _fork(lambda: _keep(*descriptors), closing=requests.fileno())
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


if __name__ == "__main__":
    main()
