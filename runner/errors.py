"""This module has the errors that stop a command, each with its exit code, and those that stop a case."""

import difflib
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Problem:
    """A problem is one mistake in a user's file."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class RunnerError(Exception):
    """This error stops a command, which prints its message and exits with `exit_code`."""

    exit_code = 3


class Unavailable(RunnerError):
    """The environment cannot do what was asked, as when a device or a cluster is missing or a disk is full."""


class BadInput(RunnerError, ValueError):
    """The usage is wrong, or a file cannot be read as asked."""

    exit_code = 2


class InvalidFiles(BadInput):
    """This error holds every mistake that was found in some cases or standards."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: (problem.file, problem.line))
        super().__init__("\n".join(map(str, self.problems)))


def nearest(word: str, known: Iterable[str]) -> str | None:
    by_lower = {name.lower(): name for name in sorted(known)}
    close = difflib.get_close_matches(word.lower(), by_lower, n=3, cutoff=0.6)
    transposed = [name for name in by_lower if sorted(name) == sorted(word.lower())]
    return by_lower[(transposed or close)[0]] if transposed or close else None


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns the tail of an 'unknown name' message: the likely fix, or else the choices if they are few."""
    names = sorted(known)
    if match := nearest(word, names):
        return f"; did you mean '{match}'?"
    return f"; choose from {', '.join(names)}" if 0 < len(names) <= 32 else ""


def describe(error: BaseException, limit: int = 2000) -> str:
    text = f"{type(error).__name__}: {error}".strip().removesuffix(":")
    return text if len(text) <= limit else text[:limit] + " ..."


def origin(error: BaseException) -> str:
    """Returns the innermost place in Python code through which an error passed, other than in torch itself."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<") and "-packages/torch/" not in frame.filename
    ]
    return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else "an unknown place"


class CaseStopped(Exception):
    """This ends one case early, with its status. `place` is where in the case's file the cause lies."""

    def __init__(
        self, message: str, status: Literal["fail", "error", "skip"] = "error", place: Problem | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.place = status, place


class Lacking(CaseStopped):
    """The device or its compiler does not have what the op needs."""


class Untested(CaseStopped):
    """The op cannot be tried here in the way that the case asks, which says nothing about the op."""
