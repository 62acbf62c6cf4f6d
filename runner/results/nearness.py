"""This module works out how near a case came to failing.

A record holds the checks of the first arithmetic that explains its result. While the standard has a looser arithmetic
left to try, to pass those limits is only to slip to the next, so their figures overstate the nearness.
"""

import itertools
from typing import NamedTuple

from runner.results.figures import usage
from runner.results.types import ArithmeticKind, CaseRecord, OutputRecord, RunHeader

_STORED_IN = ("fp16", "bf16")  # Only a case in one of these dtypes has steps to store.


class Share(NamedTuple):
    """A share is a part of the limit at which a check fails: 0 is perfect, and above 1 has failed."""

    used: float
    is_bound: bool = False  # The true share may be smaller, since a looser arithmetic was never tried.


Shares = list[list[Share]]  # This holds, for each output of a case, the share of each of its checks.

_NOTHING = Share(0.0)


def shares_of(record: CaseRecord, header: RunHeader) -> Shares:
    return [_shares(output, record, header) for output in record.get("outputs") or ()]


def nearest(shares: Shares) -> Share | None:
    """Returns the largest of a case's shares, or None if it has no check."""
    return max(itertools.chain(*shares), default=None)


def closest(shares: Shares) -> float | None:
    """Returns the most of a limit that one of a case's checks can have used, or None if it has no check."""
    return None if (share := nearest(shares)) is None else share.used


def _shares(output: OutputRecord, record: CaseRecord, header: RunHeader) -> list[Share]:
    """Returns the share of each check. A correctly rounded result uses nothing of an allowance for rounding."""
    checks, lenient = output.get("checks") or (), _with_looser_arithmetic(output, record, header)
    if output.get("arithmetic") == ArithmeticKind.ROUNDED:
        return [_NOTHING if check.get("standard") in lenient else Share(usage(check)) for check in checks]
    return [Share(usage(check), check.get("standard") in lenient) for check in checks]


def _with_looser_arithmetic(output: OutputRecord, record: CaseRecord, header: RunHeader) -> list[str | None]:
    """Returns the names of the output's standards that would have tried another arithmetic before they failed it."""
    kind = output.get("arithmetic")
    if kind == ArithmeticKind.ROUNDED:
        looser = {ArithmeticKind.WIDE, ArithmeticKind.STEPS}
    elif kind == ArithmeticKind.WIDE and (record.get("dtype") in _STORED_IN or output.get("dtype") in _STORED_IN):
        looser = {ArithmeticKind.STEPS}
    else:
        return []
    definitions = header.get("standards") or {}
    return [
        applied.get("name")
        for applied in output.get("standards") or ()
        if not looser.isdisjoint(definitions.get(applied.get("digest"), {}).get("arithmetic") or ())
    ]
