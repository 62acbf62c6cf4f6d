"""This module tells whether an op became slower between two runs, by more than the noise of its timing explains."""

from typing import NamedTuple

from runner.results.figures import as_float, call_time
from runner.results.types import CaseRecord

# A spread is that of one moment in one process, and the yardstick follows a busy machine only roughly.
_MARGIN = 1.25


class Timing(NamedTuple):
    """A timing holds these fields of a record's `op_seconds`."""

    median: float
    spread: float
    yardstick: float


def timing_of(record: CaseRecord) -> Timing | None:
    """Returns a passing case's timing.

    A record that was judged again may have the time of a result that no longer passes, which does not count.
    """
    timed = record.get("op_seconds") if record["status"] == "pass" else None
    return Timing(*(as_float(timed.get(name)) for name in Timing._fields)) if isinstance(timed, dict) else None


def slowdown(old: Timing | None, new: Timing | None) -> tuple[float, str] | None:
    """Returns the factor and its words, or None if the op is no slower. A slower host excuses as much in the op."""
    if not (old and new and old.median > 0):
        return None
    of_host = new.yardstick / old.yardstick if new.yardstick > old.yardstick > 0 else 1
    if not new.median - new.spread > _MARGIN * of_host * (old.median + old.spread):
        return None
    factor = new.median / old.median
    return factor, f"{call_time(old.median)} -> {call_time(new.median)}, {factor:,.1f} times as long"
