"""This module defines `--deny` and `--allow`, which every command that gives a verdict takes."""

import argparse
import functools
from collections.abc import Callable

from runner.errors import BadInput
from runner.results.warning_codes import allowed_codes, denied_codes


def add_deny(parser: argparse.ArgumentParser) -> None:
    deny = "a pass with this warning is an error; also `all` for every warning, `xfail`, `skip` and `left-out`"
    allow = "a pass that checked nothing, for this reason, gets a warning instead of being an error"
    for flag, codes, text in (("--deny", denied_codes, deny), ("--allow", allowed_codes, allow)):
        kind = functools.partial(_codes, codes)
        parser.add_argument(flag, type=kind, action="extend", default=[], metavar="CODE", help=text)


def _codes(codes: Callable[[str], list[str]], text: str) -> list[str]:
    try:
        return codes(text)
    except BadInput as error:
        raise argparse.ArgumentTypeError(str(error)) from None
