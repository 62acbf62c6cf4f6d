"""This module keeps what a run adds up to, without its records."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from runner.report.operators import Operators
from runner.results.figures import arithmetic_of, as_float, percent
from runner.results.left_out import mostly_left_out, was_fair
from runner.results.nearness import Shares, closest, shares_of
from runner.results.types import BAD, STATUSES, ArithmeticKind, CaseKey, CaseRecord, RunHeader, exit_code
from runner.text import at_most, counted, one_line

_MOST_GROUPS, _MOST_FAILURES = 2000, 20
_WORDS = {
    "pass": "passed",
    "fail": "failed",
    "error": "ended in an error",
    "crash": "crashed",
    "timeout": "timed out",
    "xpass": "passed unexpectedly",
    "xfail": "failed as expected",
    "skip": "skipped",
}


@dataclass
class Group:
    """A group counts the cases of one file by their status."""

    counts: Counter[str] = field(default_factory=Counter)
    closest: float | None = None  # This is the most of a limit that a passing case used.

    @property
    def bad(self) -> int:
        return sum(self.counts[status] for status in BAD)

    def add(self, status: str, share: float | None, count: int = 1) -> None:
        self.counts[status] += count
        if share is not None and (self.closest is None or share > self.closest):
            self.closest = share


@dataclass
class SharedRemark:
    """A remark is something said of several cases, in the words used for the first."""

    text: str
    first: str
    count: int = 0


@dataclass
class _Finding:
    """This holds a case and its variants that went wrong: the simplest of them, and the ids of the others."""

    simplest: CaseRecord
    others: list[tuple[tuple[bool, int], str]] = field(default_factory=list)

    def add(self, record: CaseRecord) -> None:
        def rank(candidate: CaseRecord) -> tuple[bool, int]:
            return bool(candidate.get("needs_earlier_call")), int(as_float(candidate.get("order") or 0))

        self.simplest, other = sorted([self.simplest, record], key=rank)
        self.others.append((rank(other), other["id"].rpartition("variant=")[2].removesuffix("]")))

    @property
    def shown(self) -> CaseRecord:
        if not self.others:
            return self.simplest
        names = ", ".join(at_most([name for _, name in sorted(self.others)], 8))
        also = f"{counted(len(self.others), 'more variant')} of this case went wrong: {names}"
        return {**self.simplest, "message": f"{self.simplest.get('message') or ''}\n{also}"}


class Summary:
    """A summary takes a run's records one by one, and keeps their counts, the first failures and the remarks."""

    def __init__(self, header: RunHeader, records: Iterable[CaseRecord] = ()) -> None:
        self.header = header
        self.counts: Counter[str] = Counter()
        self.arithmetic: Counter[str] = Counter()  # This counts the passes by their arithmetic.
        self.seconds = 0.0
        self.no_golden = 0
        self._findings: dict[CaseKey, _Finding] = {}  # A case and its variants share one entry.
        # This counts which of each case's variants were a fair test.
        self._plans: dict[CaseKey, Counter[bool | None]] = {}
        self.with_matches: list[CaseRecord] = []  # These are the first sound cases that list some of their elements.
        self.files: dict[str, Group] = {}
        self.operators = Operators()
        self.missing = 0  # This counts the samples of operators that the back end lacks.
        self.reasons: dict[str, SharedRemark] = {}
        self.warnings: dict[str, SharedRemark] = {}
        self.unguarded: dict[str, SharedRemark] = {}
        # This holds the first case of each template and status.
        self._failing: dict[tuple[str, object, str], CaseKey] = {}
        for record in records:
            self.add(record)

    def add(self, record: CaseRecord, shares: Shares | None = None) -> None:
        """Takes in one record. A caller that already has the record's `shares` may give them."""
        status = record["status"]
        self.counts[status] += 1
        self.no_golden += bool(record.get("no_golden"))
        self.operators.add(record)
        if status == "pass" and (kind := arithmetic_of(record)):
            self.arithmetic[kind] += 1
        if (seconds := as_float(record.get("seconds", 0))) < float("inf"):
            self.seconds += seconds
        file = "@aten" if record["file"].startswith("@aten/") else record["file"]
        file = file if file in self.files or len(self.files) < _MOST_GROUPS else "(other files)"
        group = self.files.get(file) or self.files.setdefault(file, Group())
        group.add(status, closest(shares or shares_of(record, self.header)) if status == "pass" else None)
        key = record["file"], record.get("base") or record["id"]
        if record.get("order"):
            self._plans.setdefault(key, Counter())[was_fair(record)] += 1
        if record.get("missing") and record.get("sample_of"):
            self.missing += 1  # The list of missing operators says as much, and these would crowd out the wrong ones.
        elif status in BAD:
            is_first = len(self._failing) < _MOST_FAILURES
            is_first = is_first and self._failing.setdefault((record["file"], record.get("line"), status), key) == key
            if key in self._findings:
                self._findings[key].add(record)
            elif is_first or len(self._findings) < _MOST_FAILURES:
                self._findings[key] = _Finding(record)
        elif why := record.get("left_out"):
            _note(self.reasons, f"left out: {why}", f"[{why}] {record.get('message') or ''}", record)
        elif status != "pass":
            text = f"{status}: {one_line(record.get('message') or 'no reason given', 300)}"
            _note(self.reasons, text, text, record)
        elif record.get("weak_data"):
            _note(
                self.reasons, "weak data", "passed on a plan's data that a plainly wrong kernel could pass too", record
            )
        has_room = status not in BAD and len(self.with_matches) < _MOST_FAILURES
        if has_room and any(output.get("matches") for output in record.get("outputs") or ()):
            self.with_matches.append(record)
        for code, warning in {str(item.get("code")): item for item in record.get("warnings") or ()}.items():
            _note(self.warnings, code, f"[{code}] {warning.get('message', '')}", record)
        for name, state in (record.get("guards") or {}).items():
            if state != "ok" and state != "broken":
                _note(self.unguarded, f"{name} {state}", f"{name} {state}", record)

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def bad(self) -> int:
        return sum(self.counts[status] for status in BAD)

    @property
    def not_run(self) -> int:
        return max(int(self.header.get("planned") or 0) - self.total, 0)

    @property
    def gaps(self) -> list[str]:
        """These say why the results are not the whole run."""
        gaps = [one_line(gap, 500) for gap in self.header.get("gaps") or ()]
        if self.not_run:
            gaps.append(f"{self.not_run:,} of {counted(self.header['planned'], 'planned case')} did not run")
        if self.no_golden:
            gaps.append(f"{counted(self.no_golden, 'case')} could not be judged, for want of a definition")
        if not self.header.get("shard"):
            thin = ((key, said) for key, fair in self._plans.items() if (said := mostly_left_out(fair)))
            gaps += at_most([one_line(f"{file} {case}: {said}", 500) for (file, case), said in thin], _MOST_FAILURES)
        return gaps

    @property
    def exit_code(self) -> int:
        return 1 if self.gaps else exit_code(self.counts)

    @property
    def verdict(self) -> str:
        return "FAILED" if self.bad else {0: "PASSED", 1: "INCOMPLETE", 5: "NOTHING JUDGED"}[self.exit_code]

    @property
    def sentence(self) -> str:
        parts = [f"{self.counts[status]:,} {_WORDS[status]}" for status in STATUSES if self.counts[status]]
        return ", ".join(parts + [f"{self.not_run:,} not run"] * bool(self.not_run)) or "no cases"

    @property
    def passes_by_arithmetic(self) -> str:
        """This is a sentence, or an empty text if no pass says which arithmetic explains it."""
        parts = [f"{self.arithmetic[kind]:,} {kind}" for kind in ArithmeticKind if self.arithmetic[kind]]
        return f"Passes by arithmetic: {', '.join(parts)}" if parts else ""

    def shown_failures(self) -> list[CaseRecord]:
        """Returns the failures to show, with one record for a case and all its variants."""
        kept = [finding.shown for finding in self._shown()]
        return sorted(kept, key=lambda record: (record["file"], record.get("line") or 0))

    @property
    def not_shown(self) -> int:
        """This counts the cases that went wrong and that `shown_failures` does not stand for."""
        return self.bad - self.missing - sum(1 + len(finding.others) for finding in self._shown())

    def _shown(self) -> list[_Finding]:
        """Picks one finding of each failing template before a second of any, so that a large one hides no other."""
        keys = list(dict.fromkeys([*self._failing.values(), *self._findings]))
        return [self._findings[key] for key in keys[:_MOST_FAILURES]]

    def table(self, most: int = 20) -> list[list[str]]:
        """Returns the headings, and then a row for each file. If they are too many, the soundest share one row."""
        rows = sorted(self.files.items())
        if len(rows) > most:
            rows.sort(key=lambda row: (-row[1].bad, -(row[1].closest or 0)))
            rest = Group()
            for _, group in rows[most - 1 :]:
                for status, count in group.counts.items():
                    rest.add(status, group.closest, count)
            rows = [*sorted(rows[: most - 1], key=lambda row: row[0]), ("(other files)", rest)]
        statuses = [status for status in STATUSES if self.counts[status]]
        return [["file", *statuses, "closest pass"]] + [
            [
                one_line(name),
                *(f"{group.counts[s]:,}" if group.counts[s] else "" for s in statuses),
                percent(group.closest),
            ]
            for name, group in rows
        ]

    def remarks(self, most: int = 8) -> list[tuple[str, list[str]]]:
        """Returns the reasons and warnings under their headings, with the commonest first."""
        sections = {
            "Not judged, or excused": self.reasons,
            "Guards not applied": self.unguarded,
            "Warnings": self.warnings,
        }
        return [(heading, _listed(remarks, most)) for heading, remarks in sections.items() if remarks]


def _note(remarks: dict[str, SharedRemark], key: str, text: str, record: CaseRecord) -> None:
    if key not in remarks and len(remarks) >= _MOST_GROUPS:
        key = text = "other reasons"
    if key not in remarks:
        remarks[key] = SharedRemark(one_line(text, 400), one_line(f"{record['file']} {record['id']}"))
    remarks[key].count += 1


def _listed(remarks: dict[str, SharedRemark], most: int) -> list[str]:
    ranked = sorted(remarks.values(), key=lambda remark: -remark.count)
    lines = [
        f"{counted(remark.count, 'case')}: {remark.text} ({'first: ' * (remark.count > 1)}{remark.first})"
        for remark in ranked[:most]
    ]
    return lines + [f"and {sum(remark.count for remark in ranked[most:]):,} more"] * (len(ranked) > most)
