"""This module writes a run as Markdown, short enough for a pull request's comment or a CI summary."""

import re
from collections.abc import Iterable, Sequence

from runner.report.summary import Summary
from runner.results.environment import caveat, device_line
from runner.results.explain import explain_case
from runner.text import at_most, counted, one_line

_LONGEST_FAILURE = 2000  # Twenty of these fit in the 65,536 characters of a comment on GitHub.


def literal(text: str) -> str:
    """Writes text as a code span, in which nothing is markup, a link or a mention."""
    line = one_line(text, 1000)
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`" if line else ""


def block(lines: Iterable[str]) -> str:
    text = "\n".join(lines)
    fence = _fence(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {literal(line)}" for line in lines)


def render(summary: Summary, changes: Sequence[tuple[str, list[str]]] = ()) -> str:
    parts = [f"## {summary.verdict}: {summary.sentence}", literal(device_line(summary.header)), caveat(summary.header)]
    if summary.gaps:
        parts += ["### Incomplete", bullets(summary.gaps)]
    if summary.total:
        parts += [_table(summary.table()), summary.passes_by_arithmetic]
    if summary.operators:
        parts += [summary.operators.sentence, _table(summary.operators.table())]
    for heading, lines in changes:
        parts += [f"### {heading}", bullets(at_most(lines, 10))]
    if shown := summary.shown_failures():
        parts += ["### Failures", *(block(_shortened(explain_case(record))) for record in shown)]
        if summary.not_shown:
            parts.append(f"Not shown: {counted(summary.not_shown, 'more case')} that did not pass.")
    for heading, lines in summary.remarks():
        parts += [f"### {heading}", bullets(lines)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _shortened(lines: list[str]) -> list[str]:
    body = "\n".join(lines[:-1])
    return lines if len(body) <= _LONGEST_FAILURE else [body[:_LONGEST_FAILURE] + " ...", lines[-1][:_LONGEST_FAILURE]]


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _table(rows: Sequence[Sequence[str]]) -> str:
    headings, *body = rows
    cells = [headings, ["---", *["--:"] * (len(headings) - 1)]]
    cells += [[re.sub(r"(\\*)\|", r"\1\1\\|", literal(name)), *counts] for name, *counts in body]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)
