"""What differs between two runs of the same cases."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from runner.results.environment import flattened, settings
from runner.results.figures import checks_of, extent, percent, told_apart, usage
from runner.results.merge import Merged
from runner.results.types import ARITHMETIC, BAD, CaseKey, CaseRecord, CheckRecord, OutputRecord, RunHeader, key_of
from runner.text import at_most, counted, one_line

_LEAST_RISE = 0.01  # of the limit; a smaller rise is noise, however large a multiple it is
_NEW_FAILURES = "New failures"
_UNJUDGED = "No longer judged"
_GREW = "Errors that grew while still passing"
_SLIPPED = "Outputs that need a worse arithmetic to pass"
_STANDARDS = "Standards that changed"
_FIXED = "Fixed"
_OTHER = "Other changes of status"
_EDITED = "Cases whose definition or imports changed"
_GONE = "Cases gone"
_NEW = "New cases"
_ENVIRONMENT = "Differences of environment"
_ORDER = (_NEW_FAILURES, _UNJUDGED, _SLIPPED, _GREW, _STANDARDS, _FIXED, _OTHER, _EDITED, _GONE, _NEW, _ENVIRONMENT)

_Applied = tuple[tuple[str, str], ...]  # the name and digest of each standard that judged an output


@dataclass(frozen=True, slots=True)
class Change:
    """One difference, in words. It is of a case, or else of the whole run."""

    text: str
    case: CaseKey | None = None

    def __str__(self) -> str:
        if self.case is None:
            return self.text
        name = one_line(" ".join(self.case), 400)
        return f"{name}: {self.text}" if self.text else name


@dataclass(frozen=True)
class RunDiff:
    """A run set against an earlier one."""

    earlier: Merged
    changes: dict[str, list[Change]]  # by heading, the gravest first
    common: int  # the cases that both runs have

    def lines(self) -> list[tuple[str, list[str]]]:
        """Headed lists of text."""
        sections = [(f"{heading} ({len(some):,})", list(map(str, some))) for heading, some in self.changes.items()]
        return self.note() + sections

    def note(self) -> list[tuple[str, list[str]]]:
        """What to say where the changes alone would mislead, or there are none."""
        if not self.common:
            return [("No case in common", ["a case is known by its file's relative path and its id"])]
        return [] if self.changes else [("No change", [f"{counted(self.common, 'case')} compared"])]


@dataclass(frozen=True, slots=True)
class _Outcome:
    status: str
    fingerprint: Any
    standards: dict[str, _Applied]
    checks: dict[tuple[str, str, str], tuple[Any, float, float]]  # the value, then its extent
    arithmetic: dict[str, str]  # by output


def compare_runs(before: Merged, after: Merged, growth: float) -> list[tuple[str, list[str]]]:
    return diff_runs(before, after, growth).lines()


def diff_runs(before: Merged, after: Merged, growth: float) -> RunDiff:
    """An error has grown if it is at least `growth` times what it was."""
    earlier = {key_of(record): _outcome(record) for record in before}
    found: dict[str, list[Change]] = defaultdict(list)
    grown: list[tuple[float, Change]] = []
    swaps: Counter[tuple[_Applied, _Applied]] = Counter()
    common = 0
    for record in after:
        key, now = key_of(record), _outcome(record)
        old = earlier.pop(key, None)
        said = f": {one_line(record['message'])}" if record.get("message") else ""
        if old is None:
            found[_NEW_FAILURES if now.status in BAD else _NEW].append(Change(f"new, {now.status}{said}", key))
            continue
        common += 1
        swapped = {(was, now.standards.get(output, was)) for output, was in old.standards.items()}
        swapped = {(was, is_now) for was, is_now in swapped if was != is_now}
        swaps.update(swapped)
        if old.status != now.status:
            caution = ", under a changed standard" if swapped else ""
            found[_kind(old.status, now.status)].append(Change(f"{old.status} -> {now.status}{caution}{said}", key))
        elif now.status == "pass" and (slips := _slips(old, now)):
            found[_SLIPPED].append(Change(slips, key))
        elif now.status == "pass" and (worst := max(_grown(old, record, growth), default=None)):
            grown.append((worst[0], Change(worst[1], key)))
        if old.fingerprint and now.fingerprint not in (None, old.fingerprint) and not swapped:
            found[_EDITED].append(Change("", key))
    found[_GREW] = [change for _, change in sorted(grown, key=lambda item: -item[0])]
    found[_GONE] = [Change(f"was {old.status}", key) for key, old in earlier.items()]
    found[_STANDARDS] = [Change(_swap(before.header, after.header, *pair, n)) for pair, n in swaps.most_common()]
    found[_ENVIRONMENT] = list(map(Change, _differences(settings(before.header), settings(after.header))))
    return RunDiff(before, {heading: found[heading] for heading in _ORDER if found[heading]}, common)


def _outcome(record: CaseRecord) -> _Outcome:
    standards = {}
    for output in record.get("outputs") or ():
        listed = output.get("standards") or [{"name": output.get("standard"), "digest": output.get("digest")}]
        if applied := tuple((str(one["name"]), one.get("digest") or "") for one in listed if one.get("name")):
            standards[str(output.get("name"))] = applied
    checks = {_check_key(output, check): (check.get("value"), *extent(check)) for output, check in checks_of(record)}
    outputs = record.get("outputs") or ()
    arithmetic = {str(one.get("name")): one["arithmetic"] for one in outputs if one.get("arithmetic") in ARITHMETIC}
    return _Outcome(record["status"], record.get("fingerprint"), standards, checks, arithmetic)


def _slips(old: _Outcome, now: _Outcome) -> str:
    pairs = [(name, was, now.arithmetic.get(name, was)) for name, was in old.arithmetic.items()]
    slips = [f"{name} {was} -> {kind}" for name, was, kind in pairs if ARITHMETIC.index(kind) > ARITHMETIC.index(was)]
    return one_line("; ".join(slips), 400)


def _check_key(output: OutputRecord, check: CheckRecord) -> tuple[str, str, str]:
    return str(output.get("name")), str(check.get("standard") or output.get("standard")), str(check.get("name"))


def _kind(old: str, new: str) -> str:
    if new in BAD:
        return _OTHER if old in BAD else _NEW_FAILURES
    if new == "pass":
        return _OTHER if old == "skip" else _FIXED
    return _UNJUDGED if new == "skip" else _NEW_FAILURES if old == "pass" else _OTHER


def _grown(old: _Outcome, record: CaseRecord, growth: float) -> Iterator[tuple[float, str]]:
    """By the error itself and not by its share of the limit, which a loosened standard would shrink."""
    for output, check in checks_of(record):
        key = _check_key(output, check)
        if old.arithmetic.get(key[0]) != output.get("arithmetic"):  # its errors are counted in another noise
            continue
        value, was, was_allowed = old.checks.get(key, (None, math.nan, math.nan))
        size, allowed = extent(check)
        if size > was and size >= growth * was and size - was >= _LEAST_RISE * min(allowed, was_allowed):
            values = " -> ".join(told_apart(value, check.get("value")))
            yield usage(check), one_line(f"{key[0]} {key[2]} {values}, now {percent(usage(check))} of its limit")


def _swap(before: RunHeader, after: RunHeader, old: _Applied, new: _Applied, count: int) -> str:
    old_names, new_names = (" + ".join(name for name, _ in applied) for applied in (old, new))
    details = [f"{old_names} -> {new_names}"] if old_names != new_names else []
    for name, was in (one for one in old if one not in new):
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
