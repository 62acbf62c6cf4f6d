"""The flag `--deny`, which every command that gives a verdict takes."""

import argparse

from runner.errors import BadInput
from runner.results.warning_codes import denied_codes


def add_deny(parser: argparse.ArgumentParser) -> None:
    text = "a pass with this warning is an error; `all` means every warning, and `xfail` that no xfail excuses a case"
    parser.add_argument("--deny", type=_codes, action="extend", default=[], metavar="CODE", help=text)


def _codes(text: str) -> list[str]:
    try:
        return denied_codes(text)
    except BadInput as error:
        raise argparse.ArgumentTypeError(str(error)) from None
