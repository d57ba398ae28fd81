"""The errors that users see without a traceback."""

import difflib
import os
import re
import traceback
from collections.abc import Iterable

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_NOT_THE_USERS = re.compile(rf"^<|/(site|dist)-packages/|^{re.escape(_PACKAGE)}/")


class UsageError(ValueError):
    """Bad input. Each problem names its cause and its remedy, and commands exit with status 2."""

    def __init__(self, *problems: str) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__("\n".join(self.problems))


class TaskFailed(UsageError):
    """An environment raised, died, or gave what Gymnasium's API does not allow."""


class Diverged(ArithmeticError):
    """A quantity stopped being finite; the message names it."""


def where_raised(error: BaseException) -> str:
    """The innermost line of the user's own code that it passed, in parentheses; or nothing."""
    frames = traceback.extract_tb(error.__traceback__)
    library = os.path.dirname(os.__file__)
    own = [f for f in frames if not (_NOT_THE_USERS.search(f.filename) or f.filename.startswith(library))]
    return f" (at {own[-1].filename}, line {own[-1].lineno}, in {own[-1].name})" if own else ""


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}{where_raised(error)}"


def suggest(word: str, known: Iterable[str]) -> str:
    """' Did you mean X?' for the nearest known word, or nothing when none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.6)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def is_out_of_gpu_memory(error: BaseException) -> bool:
    """The last two come from CUDA's own allocations, such as a process's first."""
    signs = ("CUDA out of memory", "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
