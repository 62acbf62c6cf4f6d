"""This module colours text on a terminal."""

import os
import sys
from collections.abc import Callable

from runner.results.types import BAD

Paint = Callable[[str, str], str]  # It takes text and a tone, which is a status or one of those below.

_CODES = {"pass": "32", "bold": "1", "warning": "33", "skip": "33", "xfail": "33", **dict.fromkeys(BAD, "1;31")}


def wants_color(choice: str) -> bool:
    if choice != "auto":
        return choice == "always"
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")


def painter(choice: str = "auto") -> Paint:
    if wants_color(choice):
        return lambda text, tone: f"\x1b[{_CODES[tone]}m{text}\x1b[0m"
    return lambda text, tone: text
