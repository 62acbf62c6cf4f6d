"""One self-contained page. It holds the cases as compressed data, and its script draws only those in view."""

import base64
import hashlib
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from runner.report.diff import RunDiff
from runner.report.summary import Summary
from runner.results.environment import caveat, device_line, settings
from runner.results.explain import about_output, check_table, element_table, facts, status_of
from runner.results.figures import as_float, closest, duration, figure, percent, usage
from runner.results.types import BAD, STATUSES, CaseRecord, OutputRecord, RunHeader
from runner.results.verdict import ULP_BINS
from runner.storage import to_json, write_text
from runner.text import command_line, one_line, printable

_PAGE = Path(__file__).parent / "page"
_BLOCK = 256  # cases whose details are packed, and later unpacked, together


def write_html(
    path: Path,
    header: RunHeader,
    records: Iterable[CaseRecord],
    changes: RunDiff | Sequence[tuple[str, list[str]]] | None = None,
) -> None:
    """`changes` are the headed lists that set this run against an earlier one."""
    import jinja2

    summary = Summary(header)
    rows, blocks, details = [], [], []
    for record in records:
        summary.add(record)
        rows.append(_row(record))
        details.append(_details(record))
        if len(details) == _BLOCK:
            blocks.append(_packed(details))
            details = []
    blocks.append(_packed(details))
    data = {"rows": _packed(rows), "blocks": blocks, "block": _BLOCK, "statuses": STATUSES, "bad": sorted(BAD)}
    script, style, template = ((_PAGE / name).read_text("utf-8") for name in ("page.js", "page.css", "page.html"))
    page = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
    text = page.from_string(template).render(
        summary=summary,
        device=device_line(header),
        caveat=caveat(header),
        started=one_line(header.get("started") or ""),
        took=duration(summary.seconds),
        settings=settings(header),
        standards=_standards(header),
        changes=changes.lines() if isinstance(changes, RunDiff) else changes,
        data=to_json(data),
        style=style,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(path, printable(text))


def _packed(value: Any) -> str:
    return base64.b64encode(zlib.compress(to_json(value).encode(), 5)).decode()


def _row(record: CaseRecord) -> list[Any]:
    """In the order in which the page's script names them."""
    share, seconds = closest(record), as_float(record.get("seconds"))
    outputs = record.get("outputs") or [{}]
    return [
        one_line(record["id"], 2000),
        one_line(record["file"], 2000),
        record.get("line"),
        record["status"],
        one_line(record.get("op") or Path(record["file"]).stem, 80),
        one_line(record.get("dtype") or outputs[0].get("dtype") or "-"),
        -1 if share is None else min(share, 1e300),
        percent(share),
        round(seconds, 4) if seconds < 1e300 else None,
        one_line(record.get("message") or ""),
        one_line(
            " ".join([*map(str, record.get("tags") or ()), *(str(w.get("code")) for w in record.get("warnings") or ())])
        ),
        len(record.get("warnings") or ()),
    ]


def _details(record: CaseRecord) -> dict[str, Any]:
    listed = {"guards": record.get("guards") or {}, "switches": record.get("switches") or {}}
    about = [
        *facts(record),
        *((name, str(record[name])) for name in ("op", "device", "graphs") if record.get(name) is not None),
        *((name, ", ".join(f"{key}: {value}" for key, value in items.items())) for name, items in listed.items()),
        ("tags", ", ".join(map(str, record.get("tags") or ()))),
    ]
    return {
        "message": printable(str(record.get("message") or "")),
        "facts": [(label, printable(text)) for label, text in about if text],
        "log": printable(str(record.get("log") or "")),
        "rerun": command_line(record.get("rerun") or ()),
        "outputs": [_output(output) for output in record.get("outputs") or ()],
    }


def _output(output: OutputRecord) -> dict[str, Any]:
    shares = [usage(check) for check in output.get("checks") or ()]
    shown = {
        "name": output.get("name") or "output",
        "status": status_of(output),
        "about": about_output(output),
        "checks": [
            [*row, min(round(share, 3), 2), percent(share)]
            for row, share in zip(check_table(output), shares, strict=True)
        ],
        "diagnosis": [finding.get("text") for finding in output.get("diagnosis") or ()],
        **{name: element_table(output[name]) for name in ("worst", "matches") if output.get(name)},
        **{name: output.get(name) for name in ("message", "mismatches", "heat_map", "histogram")},
    }
    if output.get("histogram"):
        shown["bins"] = [*(f"{edge:g}" for edge in ULP_BINS[:-1]), "more"]
    return {name: value for name, value in shown.items() if value}


def _standards(header: RunHeader) -> list[dict[str, Any]]:
    shown = []
    for digest, standard in (header.get("standards") or {}).items():
        params = standard.get("params") or {}
        lines = [
            f"{dtype}: " + ", ".join(f"{k} {figure(v)}" for k, v in entry.items()) for dtype, entry in params.items()
        ]
        lines += [f"{part} {k}: {v}" for part in ("let", "checks") for k, v in (standard.get(part) or {}).items()]
        lines += [f"{name}: {value}" for name, value in standard.items() if name != "name" and isinstance(value, str)]
        shown.append({"name": standard.get("name", ""), "digest": digest, "text": "\n".join(lines)})
    return shown
