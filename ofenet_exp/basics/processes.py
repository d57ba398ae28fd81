"""Keeping the processes that users' code starts from outliving it."""

import contextlib
import ctypes
import os
import signal
from collections.abc import Callable, Iterable
from types import FrameType

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """A descendant whose parent ends becomes this process's child, so that a daemon is still found."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_descendants() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:  # the children of each one that ends are adopted, and end in the next round
            if not os.waitpid(-1, os.WNOHANG)[0]:
                children = psutil.Process().children()
                for child in children:
                    child.kill()
                psutil.wait_procs(children)


def handle_but_not_in_children(
    numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]
) -> None:
    """A forked child that kept the handler would survive its parent's `terminate()`."""
    numbers = list(numbers)
    for number in numbers:
        signal.signal(number, handler)
    # Blocked across the fork, since `terminate()` may come before the child has run at all.
    os.register_at_fork(
        before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, numbers),
        after_in_parent=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers),
        after_in_child=lambda: _restore_defaults(numbers),
    )


def _restore_defaults(numbers: list[int]) -> None:
    for number in numbers:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
