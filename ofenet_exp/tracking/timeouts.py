"""Limits on waiting for wandb, which retries a silent server for hours."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterator
from types import FrameType

import psutil

from ofenet_exp.basics.text import printable

_DEFAULT_SECONDS = 30.0
_LOOK_SECONDS = 0.25


class NoAnswer(BaseException):
    """Not an Exception, which wandb would catch in order to wait again."""


class WandbFailed(Exception):
    """The message is the cause, in one line."""


class RunRefused(Exception):
    """wandb does not take this run, and may well take others. The message is the cause, in one line."""


def one_line(error: BaseException) -> str:
    return printable(str(error) or type(error).__name__).rstrip(". ")


@contextlib.contextmanager
def calling_wandb() -> Iterator[None]:
    try:
        yield
    except RunRefused:
        raise
    except (Exception, NoAnswer) as error:
        raise WandbFailed(one_line(error)) from error


def seconds() -> float:
    with contextlib.suppress(KeyError, ValueError):
        if 0 < (chosen := float(os.environ["WANDB_INIT_TIMEOUT"])) < 1e6:
            return chosen
    return _DEFAULT_SECONDS


@contextlib.contextmanager
def limit(allowed: float, pointless: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Raises NoAnswer in the main thread, and again each second in case some clean-up waits too.

    It does so early once waiting is `pointless`.
    """
    deadline = time.monotonic() + allowed

    def look(number: int, frame: FrameType | None) -> None:
        if time.monotonic() >= deadline or pointless():
            signal.setitimer(signal.ITIMER_REAL, 1, 1)
            raise NoAnswer(f"no answer in {allowed:.0f} s")

    before = signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, _LOOK_SECONDS, _LOOK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def kill_service(pid: int) -> None:
    """wandb's service is in a session of its own, and outlasts its parent while it has data to send."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for child in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if child.name().startswith("wandb"):
                    child.kill()
