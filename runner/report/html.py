"""This module writes one self-contained page.

The page holds the cases as compressed data, and its script draws only those in view.
"""

import base64
import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from runner.report.diff import RunDiff
from runner.report.page_data import PageData
from runner.report.page_standards import definitions_in, text_of
from runner.report.summary import Summary
from runner.results.environment import caveat, device_line, settings
from runner.results.figures import duration
from runner.results.nearness import Shares
from runner.results.types import ArithmeticKind, CaseRecord, RunHeader
from runner.storage import write_text
from runner.text import command_line, one_line, printable

_PAGE = Path(__file__).parent / "page"
_SCRIPTS = ("dom.js", "address.js", "overview.js", "list.js", "charts.js", "passes.js", "detail.js", "page.js")
_ARITHMETIC_MEANS = {
    ArithmeticKind.ROUNDED: "the golden, rounded once",
    ArithmeticKind.WIDE: "float32 inside",
    ArithmeticKind.STEPS: "steps stored in 16 bits",
}


class HtmlReport:
    """This report is the page of a run. `diff` sets the run against an earlier one."""

    def __init__(self, header: RunHeader, diff: RunDiff | None = None) -> None:
        self._diff, self._data = diff, PageData(header, diff)

    def add(self, record: CaseRecord, shares: Shares) -> None:
        self._data.add(record, shares)

    def write(self, path: Path, summary: Summary) -> None:
        header, diff, data = summary.header, self._diff, self._data
        script = "\n".join(map(_read, _SCRIPTS))
        write_page(
            path,
            _PAGE / "page.html",
            header,
            address=_address,
            summary=summary,
            started=one_line(header.get("started") or ""),
            took=duration(summary.seconds),
            arithmetic={kind: _ARITHMETIC_MEANS[kind] for kind in ArithmeticKind if summary.arithmetic[kind]},
            flags=command_line(header.get("flags") or ()),
            standards={
                digest: (standard.get("name") or "", text_of(standard)) for digest, standard in definitions_in(header)
            },
            chip=header.get("chip") or {},
            chip_facts=_chip_facts(header.get("chip") or {}),
            diff=diff,
            data=data.as_json(),
            style=_read("page.css"),
            script=script,
            script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )


def write_page(path: Path, template: Path, header: RunHeader, /, **values: object) -> None:
    """Fills in a template and writes it. Every page says where its run was made, and escapes all text."""
    import jinja2

    engine = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
    values |= {"device": device_line(header), "caveat": caveat(header), "settings": settings(header)}
    write_text(path, printable(engine.from_string(template.read_text("utf-8")).render(values)))


def _chip_facts(chip: dict[str, Any]) -> list[tuple[str, str]]:
    """Returns each fact of the chip whose arithmetic was allowed, after the key under which its file lists it."""
    return [
        (
            kind,
            "; ".join(
                f"{name}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
                for name, value in fact.items()
            ),
        )
        for kind, facts in chip.items()
        if isinstance(facts, list)
        for fact in facts
        if isinstance(fact, dict)
    ]


def _read(name: str) -> str:
    return (_PAGE / name).read_text("utf-8")


def _address(**state: str) -> str:
    """Returns a link within the page, as address.js reads it."""
    return "#" + urlencode({name: printable(value) for name, value in state.items()})
