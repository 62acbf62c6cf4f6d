"""This module shows a certificate on the terminal, as a page that can be printed, and as JSON."""

import json
from pathlib import Path

from runner.certify.types import Certificate, Subject
from runner.report.color import painter
from runner.report.html import write_page
from runner.results.build import run_header
from runner.storage import write_text
from runner.text import at_most, command_line, for_log

_ON_THE_PAGE, _ON_THE_TERMINAL = 200, 3  # At most this many cases are listed for a requirement. The JSON has them all.


def write_certificate(page: Path, data: Path, certificate: Certificate) -> None:
    write_text(data, json.dumps(certificate, indent=2) + "\n")
    template, header = Path(__file__).with_suffix(".html"), run_header(certificate["environment"], {})
    write_page(page, template, header, **certificate, command=command_line(certificate["flags"]), most=_ON_THE_PAGE)


def print_certificate(certificate: Certificate, color: str, brief: bool, files: list[Path]) -> None:
    """Prints a certificate. `brief` leaves out the requirements, for a run that was never meant to meet them."""
    paint, lines = painter(color), [""]
    if not brief:
        for subject in certificate["subjects"]:
            lines += [f"{subject['name']} ({subject['file']}) against {certificate['level']}", *_rows(subject), ""]
        for waiver in certificate["waivers"]:
            lines.append(
                f"{'Waived' if waiver['used'] else 'Unused waiver'}: {waiver['requirement']}: {waiver['reason']}"
            )
    lines += [f"Also, {reason}" for reason in certificate["void"][1:]]
    if files:
        lines.append(f"Written to {' and '.join(map(str, files))}")
    print(for_log("\n".join(lines)))
    tone = "pass" if certificate["certified"] else "warning" if brief else "fail"
    print(paint(for_log(certificate["verdict"]), tone), flush=True)


def _rows(subject: Subject) -> list[str]:
    from tabulate import tabulate

    rows = subject["requirements"]
    table = [[row["status"].replace("unmet", "UNMET"), row["name"], row["required"], row["run"]] for row in rows]
    head, rule, *body = tabulate(table, ["", "requirement", "required", "run"], disable_numparse=True).splitlines()
    lines = [head, rule]
    for row, line in zip(rows, body, strict=True):
        lines.append(line)
        if row["status"] == "unmet":
            cases = [f"{item['id']}: {item['note']}"[:200] for item in row["cases"]]
            lines += [f"          {text}" for text in at_most(cases, _ON_THE_TERMINAL)]
    return [f"  {line}" for line in lines]
