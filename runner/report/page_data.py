"""The data that the HTML page's script reads: a short row for each case, and its details in compressed blocks."""

import base64
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from runner.report.axes import axes_of, wrong_slice
from runner.report.diff import RunDiff
from runner.results.explain import about_output, check_table, element_table, facts, notes_on_noise, status_of
from runner.results.figures import arithmetic_of, as_float, closest, exact_figure, nearest_element, percent, usage
from runner.results.types import BAD, STATUSES, CaseKey, CaseRecord, InputRecord, OutputRecord, RunHeader, key_of
from runner.results.verdict import ULP_BINS
from runner.storage import to_json
from runner.text import command_line, one_line, printable

_BLOCK = 256  # results whose details are packed, and later unpacked, together
_BINS = [*(f"{edge:g}" for edge in ULP_BINS[:-1]), "more"]


class PageData:
    """Takes a run's records one by one. With a `diff`, it also holds the earlier result of each changed case."""

    def __init__(self, header: RunHeader, diff: RunDiff | None) -> None:
        self._standards = standard_texts(header)
        self._columns: dict[str, list[Any]] = defaultdict(list)  # which compress better than rows
        self._blocks: list[str] = []
        self._unpacked: list[dict[str, Any]] = []
        self._changes: dict[CaseKey, dict[str, str]] = {}  # by heading
        self._earlier: dict[CaseKey, int] = {}  # the place of its details
        if diff:
            self._add_earlier(diff)

    def add(self, record: CaseRecord) -> None:
        self._add_row(record, {"details": self._store(record)})

    def as_json(self) -> str:
        return to_json(
            {
                "columns": _packed(self._columns),
                "blocks": [*self._blocks, _packed(self._unpacked)],
                "standards": _packed(self._standards),
                "block": _BLOCK,
                "bins": _BINS,
                "statuses": STATUSES,
                "bad": sorted(BAD),
            }
        )

    def _add_earlier(self, diff: RunDiff) -> None:
        self._standards |= standard_texts(diff.earlier.header)
        for heading, changes in diff.changes.items():
            for change in changes:
                if change.case:
                    self._changes.setdefault(change.case, {})[heading] = change.text
        gone = diff.gone
        for record in diff.earlier if self._changes else ():
            key = key_of(record)
            if key in self._changes:
                self._earlier[key] = self._store(record)
            if key in gone:
                self._add_row(record, {"details": None, "status": "gone", "usage": -1, "seconds": None})

    def _add_row(self, record: CaseRecord, own: dict[str, Any]) -> None:
        key = key_of(record)
        row = _row(record) | {"changes": self._changes.get(key), "earlier": self._earlier.get(key)} | own
        for name, value in row.items():
            self._columns[name].append(value)

    def _store(self, record: CaseRecord) -> int:
        """Gives the place of its details."""
        if len(self._unpacked) == _BLOCK:
            self._blocks.append(_packed(self._unpacked))
            self._unpacked = []
        self._unpacked.append(_details(record))
        return len(self._blocks) * _BLOCK + len(self._unpacked) - 1


def standard_texts(header: RunHeader) -> dict[str, str]:
    """Each standard's numbers and formulas, by its digest."""
    texts = {}
    for digest, standard in (header.get("standards") or {}).items():
        lines = [f"{dtype}: {_numbers(entry)}" for dtype, entry in (standard.get("params") or {}).items()]
        lines += [f"{part} {k}: {v}" for part in ("let", "checks") for k, v in (standard.get(part) or {}).items()]
        lines += [f"{name}: {value}" for name, value in standard.items() if name != "name" and isinstance(value, str)]
        texts[digest] = printable("\n".join(lines))
    return texts


def _numbers(params: dict[str, Any] | None) -> str:
    return ", ".join(f"{name} {exact_figure(value)}" for name, value in (params or {}).items())


def _packed(value: Any) -> str:
    return base64.b64encode(zlib.compress(to_json(value).encode(), 5)).decode()


def _text(value: Any) -> str:
    return printable(str(value)) if value else ""


def _message(record: CaseRecord) -> str:
    """Less the words of its variant, which the page shows apart."""
    return _text(record.get("message")).removeprefix(f"{record.get('variant')}: " if record.get("variant") else "")


def _stated(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _row(record: CaseRecord) -> dict[str, Any]:
    """What the list shows, filters and sorts by."""
    share, seconds = closest(record), as_float(record.get("seconds"))
    outputs = record.get("outputs") or [{}]
    diagnoses = (finding.get("text") for output in outputs for finding in output.get("diagnosis") or ())
    words = [*(record.get("tags") or ()), record.get("call"), record.get("description")]
    return {
        "id": printable(record["id"]),
        "file": printable(record["file"]),
        "line": record.get("line"),
        "status": record["status"],
        "op": one_line(record.get("op") or Path(record["file"]).stem, 80),
        "dtype": one_line(record.get("dtype") or outputs[0].get("dtype") or "-"),
        "usage": -1 if share is None else min(share, 1e300),
        "used": percent(share),
        "seconds": round(seconds, 4) if seconds < 1e300 else None,
        "message": one_line(_message(record)),
        "diagnosis": one_line(next(diagnoses, None) or ""),
        "words": one_line(" ".join(str(word) for word in words if word), 300),
        "warnings": list(dict.fromkeys(_text(warning.get("code")) for warning in record.get("warnings") or ())),
        "arithmetic": arithmetic_of(record) if record["status"] == "pass" else "",
        "base": _text(record.get("base")),
        "variant": one_line(record.get("variant") or ""),
    }


def _details(record: CaseRecord) -> dict[str, Any]:
    outputs = sorted(record.get("outputs") or (), key=lambda output: status_of(output) == "pass")
    return _stated(
        {
            **{name: _text(record.get(name)) for name in ("status", "description", "call", "log")},
            "message": _message(record),
            "inputs": [(_text(name), _input(one)) for name, one in (record.get("inputs") or {}).items()],
            "values": _text(", ".join(f"{name} = {value}" for name, value in (record.get("values") or {}).items())),
            "warnings": [(_text(one.get("code")), _text(one.get("message"))) for one in record.get("warnings") or ()],
            "facts": _facts(record),
            "rerun": command_line(record.get("rerun") or ()),
            "outputs": [_output(output) for output in outputs],
        }
    )


def _facts(record: CaseRecord) -> list[tuple[str, str]]:
    """What has no other place in a case's view, each with its label."""
    found: list[tuple[str, Any]] = [fact for fact in facts(record) if fact[0] != "warning"]
    found += [(name, record.get(name)) for name in ("excused", "op", "library", "device", "graphs", "repeat")]
    for name in ("mapped", "guards", "switches"):
        if isinstance(table := record.get(name), dict):
            found.append((name, ", ".join(f"{key}: {value}" for key, value in table.items())))
    found.append(("taken over", ", ".join(map(str, record.get("taken_over") or ()))))
    found.append(("tags", ", ".join(map(str, record.get("tags") or ()))))
    return [(label, printable(str(value))) for label, value in found if value not in (None, "")]


def _input(tensor: InputRecord) -> str:
    """Such as `fp16 [4, 8] transposed`."""
    layout = tensor.get("layout")
    if isinstance(layout, dict):
        layout = ", ".join(f"{name} {value}" for name, value in layout.items())
    parts = [tensor.get("dtype"), tensor.get("shape"), None if layout == "contiguous" else layout]
    return printable(" ".join(str(part) for part in parts if part is not None))


def _output(output: OutputRecord) -> dict[str, Any]:
    applied: Sequence[Mapping[str, Any]] = output.get("standards") or [
        {"name": output.get("standard"), "digest": output.get("digest")}
    ]
    shown = {
        "name": _text(output.get("name")) or "output",
        "status": status_of(output),
        "about": _text(about_output(output)),
        "message": _text(output.get("message")),
        "checks": _checks(output),
        "standards": [
            (_text(one["name"]), _text(one.get("digest")), _text(_numbers(one.get("params"))))
            for one in applied
            if one.get("name")
        ],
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


def _checks(output: OutputRecord) -> list[list[Any]]:
    rows = []
    for row, check in zip(check_table(output), output.get("checks") or (), strict=True):
        share = usage(check)
        rows.append([*row, min(round(share, 3), 2), percent(share), share == nearest_element(check)])
    return rows
