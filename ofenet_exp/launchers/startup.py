"""Importing torch without the garbage collector passing over its objects again and again."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def quick_imports() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # modules live until the end, so later passes skip them too
        gc.enable()
