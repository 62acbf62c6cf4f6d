"""This module prints the verdicts that change when dumps are judged again."""

from collections import Counter
from collections.abc import Sequence

from runner.results.explain import explain_case
from runner.results.types import BAD, CaseRecord
from runner.text import printable


def print_changes(pairs: Sequence[tuple[CaseRecord, CaseRecord]]) -> None:
    """Prints the changes. Each pair is a case's stored record and today's."""
    changed = [(then, now) for then, now in pairs if then["status"] != now["status"]]
    for _, now in changed:
        if now["status"] in BAD:
            print(*explain_case(now), "", sep="\n")
    for then, now in changed:
        print(printable(f"{then['status']} -> {now['status']}  {now['file']}:{now['line']}  {now['id']}"))
    counts = ", ".join(f"{count:,} {status}" for status, count in Counter(now["status"] for _, now in pairs).items())
    print(f"{len(changed):,} of {len(pairs):,} verdict(s) change; now {counts}")
