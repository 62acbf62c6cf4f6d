"""This module keeps Python's garbage collector from slowing the commands that read large files."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """Makes collections rare.

    Rows and records are many small objects with no cycles, which each collection would only walk again.
    """
    before = gc.get_threshold()
    gc.set_threshold(500_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)
