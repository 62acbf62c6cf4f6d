"""Values that cost something, and the error of one that cannot be had."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class NotJudged(Exception):
    """There can be no verdict, for the reason given."""


class Lazy(Generic[T]):
    """A value that costs something, computed when a formula first reads it."""

    def __init__(self, compute: Callable[[], T | None] | None = None, known: T | None = None) -> None:
        self._compute, self.known = compute, known
        self.failure = ""  # why it could not be computed, if that was tried

    def get(self) -> T | None:
        if self._compute is not None:
            try:
                self.known = self._compute()
            except NotJudged as reason:
                self.failure = str(reason)
                raise
            self._compute = None
        return self.known
