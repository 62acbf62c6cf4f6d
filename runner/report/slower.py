"""Whether an op became slower between two runs, by more than the noise of its timing explains."""

from runner.results.figures import as_float, call_time
from runner.results.types import CaseRecord

# A spread is that of one moment. Between runs a machine drifts too, with its clock rate and with its neighbours.
_DRIFT = 1.5

Timing = tuple[float, float]  # a median and its spread


def timing_of(record: CaseRecord) -> Timing | None:
    timed = record.get("op_seconds")
    return (as_float(timed.get("median")), as_float(timed.get("spread"))) if isinstance(timed, dict) else None


def slowdown(old: Timing | None, new: Timing | None) -> tuple[float, str] | None:
    """The factor and the words for it, or None if the op is no slower."""
    if not (old and new and old[0] > 0 and new[0] - new[1] > _DRIFT * (old[0] + old[1])):
        return None
    factor = new[0] / old[0]
    return factor, f"{call_time(old[0])} -> {call_time(new[0])}, {factor:,.1f} times as long"
