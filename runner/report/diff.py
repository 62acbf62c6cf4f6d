"""This module finds what differs between two runs of the same cases."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from runner.report.rescaling import SAME, Factors, rescaling
from runner.report.setup_diff import changed_flags, edited_files, names_code, shared_files
from runner.report.slower import Timing, slowdown, timing_of
from runner.results.environment import flattened, settings
from runner.results.figures import checks_of, extent, nearest_element, percent, told_apart
from runner.results.merge import Merged
from runner.results.nearness import shares_of
from runner.results.types import (
    BAD,
    ArithmeticKind,
    CaseKey,
    CaseRecord,
    CheckRecord,
    OutputRecord,
    RunHeader,
    key_of,
    looseness,
)
from runner.text import at_most, counted, one_line

_LEAST_RISE = 0.01  # A rise by less than this share of the limit is noise, however large a multiple it is.
_NEW_FAILURES = "New failures"
_UNJUDGED = "No longer judged"
_GREW = "Errors that grew while still passing"
_SLIPPED = "Outputs that need a worse arithmetic to pass"
_SLOWER = "Cases that became slower"
_STANDARDS = "Standards that changed"
_FIXED = "Fixed"
_OTHER = "Other changes of status"
_EDITED = "Cases whose definition changed"
_GONE = "Cases gone"
_NEW = "New cases"
_SETUP = "Differences of imports and flags"
_ENVIRONMENT = "Differences of environment"
_WORSE = (_NEW_FAILURES, _UNJUDGED, _SLIPPED, _GREW, _SLOWER)
_ORDER = (*_WORSE, _STANDARDS, _FIXED, _OTHER, _EDITED, _GONE, _NEW, _SETUP, _ENVIRONMENT)

# With these words the page marks a case that is listed under each heading.
MARKS = {
    _NEW_FAILURES: "new failure",
    _UNJUDGED: "no longer judged",
    _SLIPPED: "worse arithmetic",
    _GREW: "error grew",
    _SLOWER: "slower",
    _FIXED: "fixed",
    _OTHER: "other status",
    _EDITED: "edited",
    _GONE: "gone",
    _NEW: "new",
}

_Applied = tuple[tuple[str, str], ...]  # This is the name and digest of each standard that judged an output.
_CheckKey = tuple[str, str, str]  # This is the output, the standard and the check.
_Size = tuple[Any, float, float]  # This is a check's value, and then its extent.
_NEAREST = " (nearest element)"


@dataclass(frozen=True, slots=True)
class Difference:
    """A change is one difference, in words. It is of a case, or else of the whole run."""

    text: str
    case: CaseKey | None = None

    def __str__(self) -> str:
        if self.case is None:
            return self.text
        name = one_line(" ".join(self.case), 400)
        return f"{name}: {self.text}" if self.text else name


@dataclass(frozen=True)
class RunDiff:
    """This is a run set against an earlier one."""

    earlier: Merged
    changes: dict[str, list[Difference]]  # These go by heading, with the gravest first.
    common: int  # Both runs have this many cases.

    @property
    def gone(self) -> set[CaseKey]:
        """These are the cases that only the earlier run has."""
        return {change.case for change in self.changes.get(_GONE, ()) if change.case}

    def lines(self) -> list[tuple[str, list[str]]]:
        """Returns the changes as lists of text, each under a heading."""
        sections = [(f"{heading} ({len(some):,})", list(map(str, some))) for heading, some in self.changes.items()]
        return self.note() + sections

    def note(self) -> list[tuple[str, list[str]]]:
        """Returns what to say where the changes alone would mislead, or there are none."""
        if not self.common:
            return [("No case in common", ["a case is known by its file's relative path and its id"])]
        return [] if self.changes else [("No change", [f"{counted(self.common, 'case')} compared"])]


@dataclass(frozen=True, slots=True)
class _Outcome:
    """This keeps as much of a case's record as the comparison needs."""

    status: str
    fingerprint: Any
    definition: Any
    watched: dict[str, str] | None
    standards: dict[str, _Applied]
    checks: dict[_CheckKey, _Size]
    arithmetic: dict[str, str]  # The key is the output.
    params: dict[tuple[str, str], Any]  # These are the numbers that applied, by output and standard.
    timing: Timing | None


class _Edits:
    """This tells the cases that were edited from those whose fingerprint changed with an import or a flag."""

    def __init__(self, before: RunHeader, after: RunHeader) -> None:
        self._before, self._after = before, after
        self._old_files, self._new_files = shared_files(before), shared_files(after)
        self._edited: list[CaseKey] = []
        self._unsure: list[CaseKey] = []  # A record with no `definition` does not say why its fingerprint changed.
        self._untouched = 0  # This many cases have the same fingerprint.
        self._affected = 0  # This many have the same definition, and another fingerprint.

    def add(self, key: CaseKey, old: _Outcome, now: _Outcome, other_standard: bool) -> None:
        self._old_files |= old.watched or {}
        self._new_files |= now.watched or {}
        if not (old.fingerprint and now.fingerprint):
            return
        if old.fingerprint == now.fingerprint:
            self._untouched += 1
        elif not (old.definition and now.definition):
            if not other_standard:
                self._unsure.append(key)
        elif old.definition != now.definition:
            self._edited.append(key)
        else:
            self._affected += 1

    def sorted_out(self, standards_changed: bool) -> tuple[list[Difference], list[Difference]]:
        """Returns the edited cases, and what changed for the whole run."""
        setup = edited_files(self._old_files, self._new_files) + changed_flags(self._before, self._after)
        edited = self._edited
        if self._untouched or not (setup or names_code(self._after)):
            edited = edited + self._unsure
        elif self._unsure and not setup:
            setup.append("an imported file changed, or else every case did: results this old do not say which")
        if self._affected and not setup and not standards_changed:
            setup.append(f"an aclnn package or a standard changed, for {counted(self._affected, 'case')}")
        return [Difference("", key) for key in edited], list(map(Difference, setup))


class _Rescaled:
    """This gives the factors by which the edits of standards alone can have moved the values of checks."""

    def __init__(self, before: RunHeader, after: RunHeader) -> None:
        self._standards = [header.get("standards") or {} for header in (before, after)]
        self._known: dict[Any, Factors] = {}

    def __call__(self, old: _Outcome, output: OutputRecord, key: _CheckKey) -> Factors:
        digests = [dict(applied).get(key[1]) for applied in (old.standards.get(key[0], ()), _applied(output))]
        if digests[0] == digests[1]:
            return SAME
        own = {applied.get("name"): applied.get("params") for applied in output.get("standards") or ()}
        was, now = (dict(known.get(digest or "") or {}) for known, digest in zip(self._standards, digests, strict=True))
        for standard, params in ((was, old.params.get(key[:2])), (now, own.get(key[1]))):
            table = standard.get("params") or {}
            standard["params"] = params or table.get("all", {}) | table.get(output.get("dtype"), {})
        if (asked := repr((digests, was["params"], now["params"], key[2]))) not in self._known:
            self._known[asked] = rescaling(was, now, key[2].removesuffix(_NEAREST), key[2].endswith(_NEAREST))
        return self._known[asked]


def diff_runs(before: Merged, after: Merged, growth: float) -> RunDiff:
    """Compares two runs. An error has grown if it is at least `growth` times what it was."""
    earlier = {key_of(record): _outcome(record) for record in before}
    edits = _Edits(before.header, after.header)
    found: dict[str, list[Difference]] = defaultdict(list)
    grown: list[tuple[float, Difference]] = []
    slowed: list[tuple[float, Difference]] = []
    swaps: Counter[tuple[_Applied, _Applied]] = Counter()
    rescaled, common = _Rescaled(before.header, after.header), 0
    for record in after:
        key, now = key_of(record), _outcome(record)
        old = earlier.pop(key, None)
        said = f": {one_line(record['message'])}" if record.get("message") else ""
        if old is None:
            found[_NEW_FAILURES if now.status in BAD else _NEW].append(Difference(f"new, {now.status}{said}", key))
            continue
        common += 1
        swapped = {(was, now.standards.get(output, was)) for output, was in old.standards.items()}
        swapped = {(was, is_now) for was, is_now in swapped if was != is_now}
        swaps.update(swapped)
        if old.status != now.status:
            caution = ", under a changed standard" if swapped else ""
            found[_kind(old.status, now.status)].append(Difference(f"{old.status} -> {now.status}{caution}{said}", key))
        elif now.status == "pass" and (slips := _slips(old, now)):
            found[_SLIPPED].append(Difference(slips, key))
        elif now.status == "pass" and (worst := max(_grown(old, record, after.header, growth, rescaled), default=None)):
            grown.append((worst[0], Difference(worst[1], key)))
        if slower := slowdown(old.timing, now.timing):
            slowed.append((slower[0], Difference(slower[1], key)))
        edits.add(key, old, now, bool(swapped))
    found[_EDITED], found[_SETUP] = edits.sorted_out(bool(swaps))
    for heading, sized in ((_GREW, grown), (_SLOWER, slowed)):
        found[heading] = [change for _, change in sorted(sized, key=lambda item: -item[0])]
    found[_GONE] = [Difference(f"was {old.status}", key) for key, old in earlier.items()]
    found[_STANDARDS] = [Difference(_swap(before.header, after.header, *pair, n)) for pair, n in swaps.most_common()]
    found[_ENVIRONMENT] = list(map(Difference, _differences(settings(before.header), settings(after.header))))
    return RunDiff(before, {heading: found[heading] for heading in _ORDER if found[heading]}, common)


def _applied(output: OutputRecord) -> _Applied:
    listed = output.get("standards") or [{"name": output.get("standard"), "digest": output.get("digest")}]
    return tuple((str(standard["name"]), standard.get("digest") or "") for standard in listed if standard.get("name"))


def _outcome(record: CaseRecord) -> _Outcome:
    outputs = record.get("outputs") or ()
    standards = {str(output.get("name")): applied for output in outputs if (applied := _applied(output))}
    params = {
        (str(output.get("name")), str(standard.get("name"))): standard.get("params")
        for output in outputs
        for standard in output.get("standards") or ()
    }
    checks = {key: size for output, check in checks_of(record) for key, size in _sizes(output, check)}
    arithmetic = {
        str(output.get("name")): output["arithmetic"] for output in outputs if looseness(output.get("arithmetic")) >= 0
    }
    origin = record.get("fingerprint"), record.get("definition"), record.get("watched")
    return _Outcome(record["status"], *origin, standards, checks, arithmetic, params, timing_of(record))


def _slips(old: _Outcome, now: _Outcome) -> str:
    pairs = [(name, was, now.arithmetic.get(name, was)) for name, was in old.arithmetic.items()]
    slips = [f"{name} {was} -> {kind}" for name, was, kind in pairs if looseness(kind) > looseness(was)]
    return one_line("; ".join(slips), 400)


def _sizes(output: OutputRecord, check: CheckRecord) -> Iterator[tuple[_CheckKey, _Size]]:
    """Yields what a check measured: its value and, if it counts mismatches, how near an element came to being one."""
    where, name = (str(output.get("name")), str(check.get("standard") or output.get("standard"))), check.get("name")
    yield (*where, str(name)), (check.get("value"), *extent(check))
    if (share := nearest_element(check)) is not None:
        yield (*where, f"{name}{_NEAREST}"), (share, share, 1.0)


def _kind(old: str, new: str) -> str:
    if new in BAD:
        return _OTHER if old in BAD else _NEW_FAILURES
    if new == "pass":
        return _OTHER if old == "skip" else _FIXED
    return _UNJUDGED if new == "skip" else _NEW_FAILURES if old == "pass" else _OTHER


def _grown(
    old: _Outcome, record: CaseRecord, header: RunHeader, growth: float, rescaled: _Rescaled
) -> Iterator[tuple[float, str]]:
    """Yields the errors that grew, judged by the error itself.

    What an edit of the standard can explain is no growth, and a loosened limit hides none.
    """
    shares = itertools.chain(*shares_of(record, header))
    for (output, check), share in zip(checks_of(record), shares, strict=True):
        # It is still as good as a result can be.
        if output.get("arithmetic") == ArithmeticKind.ROUNDED and not share.used:
            continue
        if old.arithmetic.get(str(output.get("name"))) != output.get("arithmetic"):
            # The error was counted in another noise.
            continue
        for key, (value, size, allowed) in _sizes(output, check):
            old_value, was, was_allowed = old.checks.get(key, (None, math.nan, math.nan))
            factors = rescaled(old, output, key)
            if check.get("relation") in (">", ">=") and not key[2].endswith(_NEAREST):
                if factors != SAME or value == old_value:  # The extent of a floor may be the floor itself.
                    continue
                was = extent({**check, "value": old_value})[0] if key in old.checks else was
            elif factors != SAME:
                old_value, was, was_allowed = was * factors[1], was * factors[1], allowed
            if size > was and size >= growth * was and size - was >= _LEAST_RISE * min(allowed, was_allowed):
                values = " -> ".join(told_apart(old_value, value)) + " in today's terms" * (factors != SAME)
                used = "at most " * share.is_bound + percent(share.used)
                yield share.used, one_line(f"{key[0]} {key[2]} {values}, now {used} of its limit")


def _swap(before: RunHeader, after: RunHeader, old: _Applied, new: _Applied, count: int) -> str:
    old_names, new_names = (" + ".join(name for name, _ in applied) for applied in (old, new))
    details = [f"{old_names} -> {new_names}"] if old_names != new_names else []
    for name, was in (pair for pair in old if pair not in new):
        if now := next((digest for other, digest in new if other == name and (other, digest) not in old), None):
            first, second = (before.get("standards") or {}).get(was), (after.get("standards") or {}).get(now)
            edits = _differences(flattened(first), flattened(second)) if first and second else []
            details.append(f"{name}: {'; '.join(at_most(edits, 8)) or f'digest {was} -> {now}'}")
    return one_line(f"{'. '.join(details) or new_names}, in {counted(count, 'case')}", 2000)


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [
        f"{name.removeprefix('params.')} {' -> '.join(told_apart(old.get(name, 'absent'), new.get(name, 'absent')))}"
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]
