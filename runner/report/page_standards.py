"""This module prepares the standards of a run, as the HTML page shows them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from runner.results.figures import exact_figure
from runner.results.types import OutputRecord, RunHeader
from runner.spec.standard import digest_of
from runner.text import printable


class Held(NamedTuple):
    """This says what one output was held to, under one standard."""

    name: str
    digest: str
    numbers: tuple[str, ...]  # These numbers applied. Each follows its name.
    exactly: bool  # The output had to equal the golden, so the standard's own checks were not made.


class PageStandards:
    """This knows the standards of one or two runs.

    It lists each way of applying them once, since most cases share one.
    """

    def __init__(self, *headers: RunHeader) -> None:
        self._definitions = {digest: standard for header in headers for digest, standard in definitions_in(header)}
        # Each set of numbers has its place in `held`.
        self._places: dict[tuple[str, str, bool], list[tuple[Any, int]]] = {}
        self.held: list[Held] = []

    @property
    def texts(self) -> dict[str, str]:
        return {digest: text_of(standard) for digest, standard in self._definitions.items()}

    def places_of(self, output: OutputRecord) -> list[int]:
        """Returns the place in `held` of each standard that judged the output."""
        applied: Sequence[Mapping[str, Any]] = output.get("standards") or [
            {"name": output.get("standard"), "digest": output.get("digest")}
        ]
        counting = [check.get("standard") for check in output.get("checks") or () if check.get("name") == "mismatches"]
        return [self._place(standard, standard["name"] in counting) for standard in applied if standard.get("name")]

    def _place(self, applied: Mapping[str, Any], counts_mismatches: bool) -> int:
        name, digest, params = applied["name"], applied.get("digest") or "", applied.get("params", {})
        # The judge puts its own count of mismatches in place of a standard's checks, for whole numbers with no noise.
        exactly = counts_mismatches and (params is None or self._lacks_a_count(digest))
        known = self._places.setdefault((name, digest, exactly), [])
        for its_params, place in known:
            if its_params == params:
                return place
        known.append((params, len(self.held)))
        numbers = () if exactly else tuple(map(printable, _numbers(params)))
        self.held.append(Held(printable(name), printable(digest), numbers, exactly))
        return len(self.held) - 1

    def _lacks_a_count(self, digest: str) -> bool:
        return digest in self._definitions and "mismatches" not in (self._definitions[digest].get("checks") or ())


def definitions_in(header: RunHeader) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each standard of a run after its digest, with those that they fall back to."""
    named = header.get("standards") or {}
    for digest, standard in named.items():
        yield digest, standard
        name = standard.get("name")
        while isinstance(fallback := standard.get("fallback"), dict):
            if digest_of(fallback) not in named:
                yield digest_of(fallback), {**fallback, "name": f"that {name} falls back to"}
            standard = fallback


def text_of(standard: dict[str, Any]) -> str:
    """Returns a standard's numbers, formulas and options, with a line for each."""
    lines = [f"{dtype}: {', '.join(_numbers(entry))}" for dtype, entry in _table(standard, "params").items()]
    lines += [f"{part} {name}: {text}" for part in ("let", "checks") for name, text in _table(standard, part).items()]
    for name, value in standard.items():
        if name != "name" and isinstance(value, str | list):
            lines.append(f"{name}: {value if isinstance(value, str) else ', '.join(map(str, value))}")
    return printable("\n".join(lines))


def _table(standard: dict[str, Any], part: str) -> dict[str, Any]:
    return standard.get(part) or {}


def _numbers(params: dict[str, Any] | None) -> list[str]:
    return [f"{name} {exact_figure(value)}" for name, value in (params or {}).items()]
