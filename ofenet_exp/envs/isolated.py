"""An instance of a task in a process of its own, where its global state can disturb nothing else.

Gymnasium's AsyncVectorEnv will not do: it builds one more instance in the calling process, and leaves a
simulator's own children running.
"""

import atexit
import contextlib
import functools
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from ofenet_exp.basics.errors import TaskFailed
from ofenet_exp.envs.instance import Facts, Instance
from ofenet_exp.envs.task import Task
from ofenet_exp.runs import user_modules
from ofenet_exp.runs.folder import STALL_SECONDS
from ofenet_exp.runs.provenance import import_path

SHOW_STACK = signal.SIGUSR1
_CLOSE_SECONDS = 20.0


class Line(Connection):
    def send(self, message: Any) -> None:
        """Plainly: torch teaches multiprocessing's pickler to share a tensor's memory instead."""
        self.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))


def instance_of(task: Task, seed: int) -> Instance:
    """`seed` is for whatever the task's constructor draws from the global generators."""
    return IsolatedInstance(task, seed) if task.needs_own_process else Instance(task)


@functools.cache
def _nursery() -> tuple[subprocess.Popen, socket.socket]:
    """A process that has imported Gymnasium and nothing of the user's. It forks one for each instance."""
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-P", "-u", "-m", "ofenet_exp.envs.host"]
    variables = os.environ | import_path()
    with theirs:
        process = subprocess.Popen(
            command,
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            env=variables,
            process_group=0,
        )

    @atexit.register
    def end() -> None:
        process.kill()
        process.wait()

    return process, ours


class IsolatedInstance(Instance):
    def __init__(self, task: Task, seed: int) -> None:
        super().__init__(task)
        self._seed, self._pid, self._waiting, self._patience = seed, 0, False, STALL_SECONDS
        self._line: Connection | None = None
        self._leash: socket.socket  # when it is shut, or this process dies, all the instance's processes end

    def _start(self) -> Connection:
        if _nursery()[0].poll() is not None:
            _nursery.cache_clear()
        (line, far_line), (self._leash, far_leash) = socket.socketpair(), socket.socketpair()
        with far_line, far_leash:
            socket.send_fds(_nursery()[1], [b"!"], [far_line.fileno(), far_leash.fileno(), 1, 2])
        self._line = Line(line.detach())
        self._pid = self._line.recv()
        surroundings = dict(os.environ), os.getcwd(), [os.path.abspath(path) for path in sys.path]
        self._line.send((self.task, self._seed, *surroundings, user_modules.imported | user_modules.launched))
        return self._line

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            line, self._waiting = self._line or self._start(), True
            line.send((method, arguments))
            if not line.poll(self._patience):
                sys.stderr.write(f"The task's {method} has taken {self._patience} s so far. Its stack:\n")
                os.kill(self._pid, SHOW_STACK)
                self._patience *= 2  # it may only be slow, and be so every time
            result, error, modules = line.recv()
        except (EOFError, ConnectionError):
            raise TaskFailed(f"the task's process {self._end()} during {method}") from None
        self._waiting = False
        user_modules.add_from_task(modules)
        if error:
            raise error
        return result

    def facts(self) -> Facts:
        return self._call("facts")

    def reset(self, seed: int) -> tuple[Any, Any]:
        return self._call("reset", seed)

    def step(self, action: Any) -> tuple[Any, ...]:
        return self._call("step", action)

    def render(self) -> Any:
        return self._call("render")

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._call("apply", function, *arguments)

    def show_subgoal(self, target: dict[int, float]) -> bool:
        return self._call("show_subgoal", target)

    def forget(self) -> None:
        self.close()

    def close(self) -> None:
        if self._line is None:
            return
        with contextlib.suppress(ConnectionError):
            self._line.send(("close", ()))
            if not self._waiting and not self._line.poll(_CLOSE_SECONDS):
                sys.stderr.write(
                    f"warning: the task's close() took over {_CLOSE_SECONDS:.0f} s, and was ended.\n"
                )
        self._end()

    def _end(self) -> str:
        """How the process ended, once it and its children have."""
        assert self._line
        with self._line, self._leash, self._leash.makefile() as report:
            self._line = None
            self._leash.shutdown(socket.SHUT_WR)
            status = int(report.read() or -signal.SIGKILL)
        return (
            f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        )
