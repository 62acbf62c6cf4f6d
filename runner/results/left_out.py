"""A plan that left out most of itself is no pass."""

from collections import Counter

from runner.results.types import CaseRecord

# At least this many variants must have been left out. Fewer are a rerun or a choice of some, and not a plan.
_FEWEST = 4


def was_fair(record: CaseRecord) -> bool | None:
    """Says whether a variant was judged, or returns None if the op or the case has no such form to judge."""
    if record.get("left_out") in ("range", "ties", "memory"):
        return False
    return None if record["status"] == "skip" else True


def mostly_left_out(fair: Counter[bool | None]) -> str:
    """Says why one case's variants are no pass, from their counts of `was_fair`. It is empty if they can be one."""
    if fair[False] < _FEWEST or fair[False] <= fair[True]:
        return ""
    advice = "give it tamer inputs, or a plan that suits it"
    return f"the plan left out {fair[False]} of its {fair[False] + fair[True]} variants; {advice}"
