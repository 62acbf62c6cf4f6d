"""This module prints standards and their numbers."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tabulate import tabulate

from runner.results.figures import exact_figure
from runner.spec.chip import Chip
from runner.storage import to_json
from runner.text import printable


def print_standards(standards: Sequence[dict[str, Any]], as_json: bool, in_full: bool) -> None:
    if as_json:
        print(to_json(list(standards)))
    elif in_full:
        print(printable("\n\n".join("\n".join(_details(standard)) for standard in standards)))
    else:
        rows = [
            (standard["name"], standard["digest"], standard["file"] or "bundled", standard["description"])
            for standard in standards
        ]
        print(printable(tabulate(rows, ("name", "digest", "from", "description"), disable_numparse=True)))
        print("\n`runner standards NAME` shows one with its numbers and formulas; `runner standards --all` shows each.")


def print_chips(chips: Iterable[Chip]) -> None:
    rows = [(chip.name, chip.digest, chip.definition.get("description", "")) for chip in chips]
    print(f"\n{printable(tabulate(rows, ('chip', 'digest', 'description'), disable_numparse=True))}")


def _paragraph(text: str, first: str) -> str:
    return textwrap.fill(text, 120, initial_indent=first, subsequent_indent="    ", break_on_hyphens=False)


def _details(standard: dict[str, Any]) -> Iterator[str]:
    yield f"{standard['name']}  (digest {standard['digest']}, {standard['file'] or 'bundled'})"
    for key in ("description", "source", "extends", "nonfinite", "complex", "baseline"):
        if standard.get(key):
            yield _paragraph(standard[key], f"{key}: ")
    if params := standard["params"]:
        names = list(dict.fromkeys(name for entry in params.values() for name in entry))
        merged = {dtype: params.get("all", {}) | entry for dtype, entry in params.items()}
        rows = [
            [dtype, *(exact_figure(entry[name]) if name in entry else "-" for name in names)]
            for dtype, entry in merged.items()
        ]
        yield f"\n{tabulate(rows, ['dtype', *names], disable_numparse=True)}\n"
    for section in ("let", "checks", "sentences"):
        if standard.get(section):
            yield f"{section}:"
            yield from (_paragraph(text, f"  {name}: ") for name, text in standard[section].items())
    if standard["departures"]:
        yield "departures from the source:"
        yield from (_paragraph(text, "  - ") for text in standard["departures"])
