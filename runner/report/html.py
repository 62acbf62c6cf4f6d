"""One self-contained page. It holds the cases as compressed data, and its script draws only those in view."""

import base64
import hashlib
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlencode

from runner.report.diff import RunDiff
from runner.report.page_data import PageData, standard_texts
from runner.report.summary import Summary
from runner.results.environment import caveat, device_line, settings
from runner.results.figures import duration
from runner.results.types import ARITHMETIC, CaseRecord, RunHeader
from runner.storage import write_text
from runner.text import command_line, one_line, printable

_PAGE = Path(__file__).parent / "page"
_SCRIPTS = ("dom.js", "address.js", "overview.js", "list.js", "charts.js", "detail.js", "page.js")
_ARITHMETIC_MEANS = {
    "rounded": "As good as the golden, rounded once",
    "wide": "As good as float32 inside, summed in any order",
    "steps": "As good as float32 sums, with intermediate values stored in the case's dtype",
}


def write_html(path: Path, header: RunHeader, records: Iterable[CaseRecord], diff: RunDiff | None = None) -> None:
    """`diff` sets this run against an earlier one."""
    summary, data = Summary(header), PageData(header, diff)
    for record in records:
        summary.add(record)
        data.add(record)
    script = "\n".join(map(_read, _SCRIPTS))
    write_page(
        path,
        _PAGE / "page.html",
        header,
        address=_address,
        summary=summary,
        started=one_line(header.get("started") or ""),
        took=duration(summary.seconds),
        arithmetic={kind: _ARITHMETIC_MEANS[kind] for kind in ARITHMETIC if summary.arithmetic[kind]},
        flags=command_line(header.get("flags") or ()),
        standards=header.get("standards") or {},
        standard_texts=standard_texts(header),
        diff=diff,
        data=data.as_json(),
        style=_read("page.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def write_page(path: Path, template: Path, header: RunHeader, /, **values: object) -> None:
    """Every page says where its run was made, and escapes all text."""
    import jinja2

    engine = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined)
    values |= {"device": device_line(header), "caveat": caveat(header), "settings": settings(header)}
    write_text(path, printable(engine.from_string(template.read_text("utf-8")).render(values)))


def _read(name: str) -> str:
    return (_PAGE / name).read_text("utf-8")


def _address(**state: str) -> str:
    """A link within the page, as address.js reads it."""
    return "#" + urlencode({name: printable(value) for name, value in state.items()})
