"""Limits on waiting for wandb, which retries a silent server for hours."""

import contextlib
import os
import signal
from collections.abc import Iterator
from types import FrameType

import psutil

from ofenet_exp.text import printable

_DEFAULT_SECONDS = 30.0


class NoAnswer(BaseException):
    """Not an Exception, which wandb would catch in order to wait again."""


class WandbFailed(Exception):
    """The message is the cause, in one line."""


@contextlib.contextmanager
def calling_wandb() -> Iterator[None]:
    try:
        yield
    except (Exception, NoAnswer) as error:
        raise WandbFailed(printable(str(error) or type(error).__name__).rstrip(". ")) from error


def seconds() -> float:
    with contextlib.suppress(KeyError, ValueError):
        if 0 < (chosen := float(os.environ["WANDB_INIT_TIMEOUT"])) < 1e6:
            return chosen
    return _DEFAULT_SECONDS


@contextlib.contextmanager
def limit(allowed: float) -> Iterator[None]:
    """Raises NoAnswer in the main thread, and again each second in case some clean-up waits too."""

    def give_up(number: int, frame: FrameType | None) -> None:
        raise NoAnswer(f"no answer in {allowed:.0f} s")

    before = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, allowed, 1)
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
