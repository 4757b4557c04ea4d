"""A short command spends most of its time importing, and a fifth of that looking for garbage that is not there."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """For a block that makes only what lasts until the process ends, such as modules and weights."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # so that later collections, and the one at exit, pass over it all
        gc.enable()
