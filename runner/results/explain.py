"""This module explains why a case or an output has its verdict, in lines of plain text."""

from collections.abc import Iterable, Iterator, Sequence

from runner.results.figures import as_float, call_time, figure, told_apart
from runner.results.types import CaseRecord, Element, OpSeconds, OutputRecord
from runner.text import command_line, for_log, one_line

_LOG_LINES = 20


def explain_output(output: OutputRecord) -> list[str]:
    """Explains one output. What is wrong comes first, as it does for a case."""
    said = str(output.get("message") or "")
    return _lines([*filter(None, [said]), *_output(output, said)])


def explain_case(record: CaseRecord) -> list[str]:
    """Explains one case. The first line names it, and the rest are indented."""
    return _lines([f"{record['status'].upper()} {title(record)}", *_indented(_case(record))])


def place(record: CaseRecord) -> str:
    return f"{record['file']}:{record['line']}" if record.get("line") else str(record["file"])


def title(record: CaseRecord) -> str:
    return f"{place(record)}  {record['id']}".replace("\n", "\\n")


def status_of(output: OutputRecord) -> str:
    return str(output.get("status") or ("pass" if output.get("passed") else "fail"))


def element_table(elements: Sequence[Element]) -> list[list[str]]:
    """Returns a row of headings, and then a row for each element."""
    names = [name for name in ("baseline", "error", "ulps") if any(name in element for element in elements)]
    rows = [["index", "actual", "golden", *names]]
    for element in elements:
        index = f"{element.get('index', '')} {element.get('part', '')}".strip()
        rest = [figure(element.get(name), 8 if name == "baseline" else 3) for name in names]
        rows.append([index, *told_apart(element.get("actual"), element.get("golden"), 8), *rest])
    return rows


def check_table(output: OutputRecord) -> list[list[str]]:
    """Returns a row for each check, with its verdict, name, value, relation and limit."""
    checks = output.get("checks") or ()
    several = len({check.get("standard") for check in checks}) > 1
    rows = []
    for check in checks:
        value, limit = told_apart(check.get("value"), check.get("limit"))
        name = f"{check.get('standard')}: {check.get('name')}" if several else str(check.get("name"))
        rows.append(["ok" if check.get("passed") else "FAILED", name, value, check.get("relation") or "", limit])
    return rows


def about_output(output: OutputRecord) -> str:
    """Describes an output in a few words, such as `fp16 [4, 8], under torch`."""
    shape = f" {list(output['shape'])}" if output.get("shape") is not None else ""
    kind = output.get("dtype") and f"{output['dtype']}{shape}"
    under = output.get("standard") and f"under {output['standard']}"
    return ", ".join(filter(None, [kind, under, output.get("arithmetic") and f"{output['arithmetic']} arithmetic"]))


def notes_on_noise(output: OutputRecord) -> list[str]:
    notes = []
    if output.get("no_noise"):
        notes.append(f"the golden's rounding errors cannot be traced: {output['no_noise']}")
    if output.get("no_rule"):
        calls = ", ".join(map(str, output["no_rule"]))
        notes.append(f"the rounding errors of these calls were estimated by sampling, as they have no rule: {calls}")
    return notes


def facts(record: CaseRecord) -> list[tuple[str, str]]:
    """Returns what else a case's record says about how it ended, each with its label."""
    guards = record.get("guards") or {}
    warnings = [f"{item.get('message', '')} [{item.get('code')}]" for item in record.get("warnings") or ()]
    found = [
        ("called from", record.get("origin")),
        ("phase", record.get("phase")),
        ("signal", record.get("signal")),
        ("broken guards", ", ".join(name for name, state in guards.items() if state == "broken")),
        *(("warning", text) for text in warnings if text not in str(record.get("message"))),
        ("one call", _timing(record.get("op_seconds"))),
        ("dump", record.get("dump")),
    ]
    return [(label, str(text)) for label, text in found if text]


def _timing(timed: OpSeconds | None) -> str:
    if not isinstance(timed, dict):
        return ""
    median, spread = (call_time(as_float(timed.get(name))) for name in ("median", "spread"))
    return f"{median}, with a spread of {spread} over {timed.get('count')} calls"


def _case(record: CaseRecord) -> Iterator[str]:
    if record.get("message"):
        yield str(record["message"])
    for output in record.get("outputs") or ():
        if status_of(output) != "pass" or output.get("matches"):
            yield from _output(output, str(record.get("message") or ""))
    yield from (f"{label}: {text}" for label, text in facts(record))
    if log := str(record.get("log") or "").strip():
        yield "the end of its output:"
        yield from (f"  | {line}" for line in log.splitlines()[-_LOG_LINES:])
    if record.get("rerun"):
        yield f"rerun: {command_line(record['rerun'])}"


def _output(output: OutputRecord, said: str = "") -> Iterator[str]:
    name, about = f"{output['name']}: " if output.get("name") else "", about_output(output)
    yield f"{name}{status_of(output)}" + (f" ({about})" if about else "")
    body = [str(output["message"])] if output.get("message") and str(output["message"]) not in said else []
    body += [f"diagnosis: {finding.get('text')}" for finding in output.get("diagnosis") or ()]
    body += _aligned(
        [
            [verdict, check, value, f"limit {relation} {limit}"]
            for verdict, check, value, relation, limit in check_table(output)
        ]
    )
    body += notes_on_noise(output)
    count = output.get("mismatches")
    wrong = f"{count:,} mismatch{'' if count == 1 else 'es'}" if count else ""
    if output.get("worst"):
        body += [
            f"{wrong}; the worst:" if wrong else "the worst:",
            *_indented(_aligned(element_table(output["worst"]))),
        ]
    elif wrong:
        body.append(wrong)
    if output.get("matches"):
        body += ["some that match:", *_indented(_aligned(element_table(output["matches"])))]
    yield from _indented(body)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _indented(texts: Iterable[str]) -> list[str]:
    return ["  " + line for text in texts for line in text.replace("\r\n", "\n").split("\n")]


def _lines(texts: Iterable[str]) -> list[str]:
    return for_log("\n".join(texts)).split("\n")
