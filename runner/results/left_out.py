"""A plan that left out most of itself is no pass."""

from collections import Counter

from runner.results.types import CaseRecord

_FEWEST = 4  # variants that must have been left out; fewer are a rerun or a choice of some, and not a plan


def was_fair(record: CaseRecord) -> bool | None:
    """Whether a variant was judged. None if there was nothing to judge, since the op or the case has no such form."""
    if record.get("left_out") in ("range", "ties", "memory"):
        return False
    return None if record["status"] == "skip" else True


def mostly_left_out(fair: Counter[bool | None]) -> str:
    """From the counts of `was_fair` for one case's variants, why they are no pass. Empty if they can be one."""
    if fair[False] < _FEWEST or fair[False] <= fair[True]:
        return ""
    advice = "give it tamer inputs, or a plan that suits it"
    return f"the plan left out {fair[False]} of its {fair[False] + fair[True]} variants; {advice}"
