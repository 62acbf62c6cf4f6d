"""The HTML page's script reads this data: a short row for each case, and its details in compressed blocks."""

import base64
import functools
import math
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

from runner.report.axes import axes_of, wrong_slice
from runner.report.diff import MARKS, RunDiff
from runner.report.page_standards import PageStandards
from runner.report.slower import timing_of
from runner.results.explain import about_output, check_table, element_table, facts, notes_on_noise, status_of
from runner.results.figures import arithmetic_of, as_float, nearest_element, percent
from runner.results.nearness import Share, Shares, nearest, shares_of
from runner.results.types import (
    BAD,
    STATUSES,
    CaseKey,
    CaseRecord,
    InputRecord,
    OutputRecord,
    RunHeader,
    key_of,
    looseness,
)
from runner.results.verdict import ULP_BINS
from runner.storage import to_json
from runner.text import command_line, one_line, printable

_BLOCK = 256  # The details of this many results are packed, and later unpacked, together.
_SEARCHED = ("call", "description", "message", "signal", "left_out", "group", "sample_of", "origin")
_MOST_SEARCHED = 1000  # This many characters of each text are searched.
_FACTS = {  # These fields are shown as they are, under these labels.
    **{name: name for name in ("excused", "op", "library", "device", "ranks", "chip", "graphs")},
    "repeat": "calls that had to agree",
    **{name: name for name in ("mapped", "guards", "switches", "tags")},
    "taken_over": "taken over",
}
_CAUTIONS = {  # This says what it means if a record has each of these fields set.
    "weak_data": "On this variant's data a plainly wrong kernel would have passed too, so the pass shows little.",
    "needs_earlier_call": "It went wrong after other cases and passed in a fresh worker, so a rerun alone may pass.",
    "no_golden": "No definition says what this should give, so it was not judged and the run is incomplete.",
    "missing": "The back end lacks this operator, so there was no result to judge.",
}
_BINS = [*(f"{edge:g}" for edge in ULP_BINS[:-1]), "more"]


class PageData:
    """This takes a run's records one by one. With a `diff`, it also holds the earlier result of each changed case."""

    def __init__(self, header: RunHeader, diff: RunDiff | None) -> None:
        self._marks = {heading: MARKS[heading] for heading in diff.changes if heading in MARKS} if diff else None
        self._standards = PageStandards(header, diff.earlier.header) if diff else PageStandards(header)
        self._columns: dict[str, list[Any]] = defaultdict(list)  # Columns compress better than rows.
        self._blocks: list[str] = []
        self._unpacked: list[dict[str, Any]] = []
        self._changes: dict[CaseKey, dict[str, str]] = {}  # Each case's changes go by heading.
        self._earlier: dict[CaseKey, int] = {}  # This is the place of each earlier result's details.
        if diff:
            self._add_earlier(diff)

    def add(self, record: CaseRecord, shares: Shares) -> None:
        self._add_row(record, shares, {"details": self._store(record, shares)})

    def as_json(self) -> str:
        return to_json(
            {
                "columns": _packed(self._columns),
                "blocks": [*self._blocks, _packed(self._unpacked)],
                "standards": _packed({"texts": self._standards.texts, "held": self._standards.held}),
                "marks": self._marks,
                "block": _BLOCK,
                "bins": _BINS,
                "statuses": STATUSES,
                "bad": sorted(BAD),
            }
        )

    def _add_earlier(self, diff: RunDiff) -> None:
        for heading, changes in diff.changes.items():
            for change in changes:
                if change.case:
                    self._changes.setdefault(change.case, {})[heading] = change.text
        gone = diff.gone
        for record in diff.earlier if self._changes else ():
            key = key_of(record)
            if key in self._changes:
                self._earlier[key] = self._store(record, shares_of(record, diff.earlier.header))
            if key in gone:
                self._add_row(record, [], {"details": None, "status": "gone", "seconds": None, "call": None})

    def _add_row(self, record: CaseRecord, shares: Shares, own: dict[str, Any]) -> None:
        key = key_of(record)
        row = _row(record, shares) | {"changes": self._changes.get(key), "earlier": self._earlier.get(key)} | own
        for name, value in row.items():
            self._columns[name].append(value)

    def _store(self, record: CaseRecord, shares: Shares) -> int:
        """Stores a record's details, and returns their place."""
        if len(self._unpacked) == _BLOCK:
            self._blocks.append(_packed(self._unpacked))
            self._unpacked = []
        self._unpacked.append(_details(record, shares, self._standards))
        return len(self._blocks) * _BLOCK + len(self._unpacked) - 1


def _used(share: Share | None) -> str:
    if share is None:
        return ""
    return f"≤ {max(share.used, 0.01):.0%}" if share.is_bound and share.used else percent(share.used)


@functools.lru_cache(maxsize=16)  # Most checks of a pass use nothing.
def _meter(share: Share) -> tuple[int, str, bool]:
    """Returns the percentage of its bar that a share fills, its text, and whether it is only a bound."""
    return math.ceil(100 * min(share.used, 1)), _used(share), share.is_bound


def _packed(value: object) -> str:
    return base64.b64encode(zlib.compress(to_json(value).encode(), 3)).decode()


def _text(value: object) -> str:
    return printable(str(value)) if value else ""


def _message(record: CaseRecord) -> str:
    """Returns the record's message, less the words of its variant, which the page shows apart."""
    return _text(record.get("message")).removeprefix(f"{record.get('variant')}: " if record.get("variant") else "")


def _stated(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _row(record: CaseRecord, shares: Shares) -> dict[str, Any]:
    """Returns what the list shows of a case, and what it filters and sorts by."""
    share, seconds = nearest(shares), as_float(record.get("seconds"))
    outputs, timing = record.get("outputs") or [{}], timing_of(record)
    diagnoses = [finding.get("text") for output in outputs for finding in output.get("diagnosis") or ()]
    return {
        "id": printable(record["id"]),
        "file": printable(record["file"]),
        "line": record.get("line"),
        "status": record["status"],
        "op": one_line(record.get("op") or Path(record["file"]).stem, 80),
        "dtype": one_line(record.get("dtype") or outputs[0].get("dtype") or "-"),
        "usage": -1 if share is None else min(share.used, 1e300),
        "known": min(max([0, *(share.used for own in shares for share in own if not share.is_bound)]), 1e300),
        "bound": bool(share and share.is_bound),
        "used": _used(share),
        "seconds": round(seconds, 4) if seconds < 1e300 else None,
        "call": timing.median if timing and math.isfinite(timing.median) else None,
        "message": one_line(_message(record)),
        "diagnosis": one_line((diagnoses and diagnoses[0]) or ""),
        "words": _words(record),
        "warnings": list(dict.fromkeys(_text(warning.get("code")) for warning in record.get("warnings") or ())),
        "arithmetic": arithmetic_of(record) if record["status"] == "pass" else "",
        "origin": one_line(record.get("origin") or ""),
        "order": record.get("order") or 0,
        "base": _text(record.get("base")),
        "variant": one_line(record.get("variant") or ""),
    }


def _words(record: CaseRecord) -> str:
    """Returns the words by which the filter finds a case, beside the text of its row."""
    words: list[Any] = [*(record.get("tags") or ()), *map(record.get, _SEARCHED)]
    for output in record.get("outputs") or ():
        words += output.get("name"), output.get("standard"), output.get("arithmetic")
        words += (finding.get(part) for finding in output.get("diagnosis") or () for part in ("kind", "text"))
    return one_line(" ".join(dict.fromkeys(str(word)[:_MOST_SEARCHED] for word in words if word)), 4 * _MOST_SEARCHED)


def _details(record: CaseRecord, shares: Shares, standards: PageStandards) -> dict[str, Any]:
    outputs = [_output(*pair, standards) for pair in zip(record.get("outputs") or (), shares, strict=True)]
    return _stated(
        {
            **{name: _text(record.get(name)) for name in ("status", "description", "call", "log")},
            "message": _message(record),
            "inputs": [(_text(name), _input(tensor)) for name, tensor in (record.get("inputs") or {}).items()],
            "values": _text(", ".join(f"{name} = {value}" for name, value in (record.get("values") or {}).items())),
            "warnings": [
                (_text(warning.get("code")), _text(warning.get("message"))) for warning in record.get("warnings") or ()
            ],
            "cautions": [text for name, text in _CAUTIONS.items() if record.get(name)],
            "facts": _facts(record),
            "rerun": command_line(record.get("rerun") or ()),
            "outputs": sorted(outputs, key=_gravity),
        }
    )


def _gravity(shown: dict[str, Any]) -> tuple[bool, int]:
    """Puts first the outputs that did not pass, and then those that need the worst arithmetic."""
    return shown["status"] == "pass", -max(looseness(shown.get("arithmetic")), 0)


def _facts(record: CaseRecord) -> list[tuple[str, str]]:
    """Returns the facts that have no other place in a case's view, each with its label."""
    found = [fact for fact in facts(record) if fact[0] != "warning"]
    for name, label in _FACTS.items():
        if not (value := record.get(name)) and value != 0:
            continue
        if isinstance(value, dict):
            found.append((label, ", ".join([f"{key}: {item}" for key, item in value.items()])))
        elif (name, value) != ("repeat", 1):
            found.append((label, ", ".join(map(str, value)) if isinstance(value, list) else str(value)))
    if recheck := record.get("recheck"):
        found.append(("re-check", str(recheck.get("message"))))
    return [(label, printable(text)) for label, text in found]


def _input(tensor: InputRecord) -> str:
    """Describes an input in a few words, such as `fp16 [4, 8] transposed`."""
    layout = tensor.get("layout")
    if isinstance(layout, dict):
        layout = ", ".join(f"{name} {value}" for name, value in layout.items())
    parts = [tensor.get("dtype"), tensor.get("shape"), None if layout == "contiguous" else layout]
    return printable(" ".join(str(part) for part in parts if part is not None))


def _output(output: OutputRecord, shares: list[Share], standards: PageStandards) -> dict[str, Any]:
    shown = {
        "name": _text(output.get("name")) or "output",
        "status": status_of(output),
        "about": _text(about_output(output)),
        "message": _text(output.get("message")),
        "checks": _checks(output, shares),
        "arithmetic": _text(output.get("arithmetic")),
        "resolution": output.get("resolution"),
        "standards": standards.places_of(output),
        "notes": list(map(_text, notes_on_noise(output))),
        "diagnosis": [_text(finding.get("text")) for finding in output.get("diagnosis") or ()],
        **{name: element_table(output[name]) for name in ("worst", "matches") if output.get(name)},
        **{name: output.get(name) for name in ("mismatches", "histogram")},
    }
    if output.get("heat_map"):
        shown["heat_map"] = {**output["heat_map"], "shape": output.get("shape")}
    if axes := axes_of(output):
        shown["axes"] = [{**vars(axis), "words": axis.in_words(), "confined": axis.is_confined} for axis in axes]
        shown["slice"] = wrong_slice(axes)
    return _stated(shown)


def _checks(output: OutputRecord, shares: list[Share]) -> list[list[Any]]:
    rows = []
    for row, check, share in zip(check_table(output), output.get("checks") or (), shares, strict=True):
        by_element = "closest" in check and share.used == nearest_element(check)
        rows.append([*row, *_meter(share), by_element])
    return rows
