"""Tallies the verdicts on the occurrences of each distinct call, and sums up what a process has found."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from runner.recorder.case import ITS_OWN_GOLDEN
from runner.recorder.judge_link import Answer
from runner.recorder.origin import Origin
from runner.recorder.recorder import COLLECTIVE, NO_GOLDEN, RANDOM, DistinctCall, Unseen
from runner.recorder.sampling import SamplePlan
from runner.results.build import case_record
from runner.results.figures import arithmetic_of, checks_of, usage
from runner.results.types import CaseRecord, looseness
from runner.text import counted, one_line

_ONLY_LISTED = (COLLECTIVE, RANDOM)


@dataclass
class Tally:
    """Holds the verdicts on the occurrences of one distinct call, in its forward or its backward pass."""

    count: int = 0  # This counts the occurrences.
    judged: int = 0
    worst: tuple[CaseRecord, Origin] | None = None
    first_wrong: tuple[float, Origin] | None = None  # The time puts the wrong calls of several processes in order.
    error: str = ""  # This says why an occurrence could not be judged.
    weakness: str = ""  # This says why a pass said too little.
    plans: list[SamplePlan] = field(default_factory=list)  # The call is sampled by these plans.
    rerun: list[str] = field(default_factory=list)
    is_its_own_golden: bool = False  # As far as can be told the golden is the kernel, so only a failure means anything.

    @property
    def is_open(self) -> bool:
        return not (self.judged or self.error)

    def add(self, answer: Answer, origin: Origin) -> None:
        if answer["unjudged"]:
            self.error = self.error or answer["unjudged"] * answer["is_error"]
            self.weakness = answer["unjudged"]
            return
        self.judged += 1
        record = answer["record"]
        if self.worst is None or _badness(record) > _badness(self.worst[0]):
            self.worst = record, origin
        if record["status"] == "fail" and not self.first_wrong:
            self.first_wrong = time.time(), origin


def gravity(answer: Answer) -> tuple[bool, bool, bool, tuple[int, float]]:
    """Orders the answers on the samples of one occurrence, so that the gravest can stand for it."""
    fails, share = _badness(answer["record"]) if "record" in answer else (False, (0, 0))
    return fails, answer["is_error"], bool(answer["unjudged"]), share


def _badness(record: CaseRecord) -> tuple[bool, tuple[int, float]]:
    """Each arithmetic has its own limits, so a worse one counts before any share of a limit."""
    failed, share = record["status"] == "fail", max((usage(check) for _, check in checks_of(record)), default=0)
    return failed, (0 if failed else 1 + looseness(arithmetic_of(record)), share)


def findings(calls: Iterable[tuple[DistinctCall, Tally, Tally]], unseen: Iterable[Unseen]) -> dict[str, Any]:
    """Returns the records, the wrong calls, the work that could not be judged, and definitions that would mend that."""
    records, wrong = [], []
    gaps = {work.what: Unseen(work.what, work.origin, work.definition, work.count) for work in unseen}
    for call, forward, backward in calls:
        for tally, suffix in ((forward, ""), (backward, "-backward")):
            if not tally.count:
                continue
            reason = (not suffix and call.untested) or tally.error or ("" if tally.judged else tally.weakness)
            records.append(_record(call, tally, call.name + suffix, reason))
            if tally.first_wrong:
                when, origin = tally.first_wrong
                wrong.append([when, f"{call.operator.name}, from {origin}", len(records) - 1])
            if reason and reason not in _ONLY_LISTED:
                what = f"{call.operator.name}{' backward' * bool(suffix)}: {one_line(reason, 300)}"
                definition = call.operator.definition() if reason == NO_GOLDEN else []
                gaps.setdefault(what, Unseen(what, call.origin, definition)).count += tally.count
    return {
        "records": records,
        "wrong": wrong,
        "gaps": [[work.what, work.count, work.origin.text, work.definition] for work in gaps.values()],
    }


def _record(call: DistinctCall, tally: Tally, name: str, reason: str) -> CaseRecord:
    record, origin = tally.worst or (case_record("", "", 0, "skip", reason, {}), call.origin)
    if tally.is_its_own_golden and record["status"] == "pass":
        record = case_record("", "", 0, "skip", ITS_OWN_GOLDEN, {})
    judged = f"{counted(tally.count, 'call')}, of which {tally.judged:,} judged"
    record = record | {
        "id": f"{name}[dtype={record['dtype']}]" if "dtype" in record else name,
        "file": origin.file,
        "line": origin.line,
        "op": call.operator.name,
        "description": f"{judged}; the {'worst' if tally.worst else 'first'} from {origin}",
        "origin": origin.text,
        "module": origin.module,
        "calls": tally.count,
        "calls_judged": tally.judged,
    }
    return record | {"rerun": tally.rerun} if tally.rerun else record
