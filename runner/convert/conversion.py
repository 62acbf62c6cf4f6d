"""This module turns sources into YAML.

Every row either becomes a case that the loader accepts, or is listed with the reason.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from runner.convert.choices import Choices
from runner.convert.draft import Draft
from runner.convert.refusal import Kind, Unconvertible
from runner.convert.source import Entry, Source
from runner.convert.templates import document_of, grouped, text_of
from runner.convert.ttk.row import MisspeltColumn
from runner.errors import BadInput, InvalidFiles
from runner.load.suite import cases_of
from runner.load.yaml_io import MAX_BYTES, MAX_NODES, Document
from runner.text import command_line, counted, one_line

_MOST_BYTES = MAX_BYTES // 2  # This limit on the cases in one file leaves room for the comments after them.
_LONGEST_DRAFTS = 20_000  # For each reason, this many characters of refused cases are kept as comments.


@dataclass
class Refusal:
    """A refusal holds the rows of one source that are not converted, for one reason."""

    source: Source
    kind: Kind
    reason: str
    first_name: str
    numbers: list[int] = field(default_factory=list)
    drafts: str = ""  # This holds as much of their cases as could be written.

    def __str__(self) -> str:
        first, *others = sorted(self.numbers)
        also = f" (also {self.source.listed(others)})" if others else ""
        return (
            f"{self.source.place(first)}: {one_line(f'{self.first_name} is not converted: {self.reason}', 1000)}{also}"
        )


class Converted:
    """This gathers the cases that go to one YAML file, `target`, which decides the standards they see."""

    def __init__(self, target: Path, choices: Choices) -> None:
        self.target, self.choices = target, replace(choices, folder=target.parent)
        self.documents: list[str] = []
        self.files: dict[Path, str] = {}  # The cases need these Python files beside them.
        self.rows = 0  # This counts the rows that have become cases.
        self.refusals: list[Refusal] = []
        self.notes: dict[str, list[tuple[Source, int]]] = defaultdict(list)  # Each note has the rows that it is about.
        self._names: set[str] = set()

    def parts(self) -> list[str]:
        """Returns the YAML, in as few files as the limits on a file allow. The refusals follow as comments."""
        parts: list[list[str]] = [[]]
        filled = 0.0
        for document in self.documents:
            # This is an upper bound, as each value comes with one of these characters.
            values = sum(map(document.count, ":,[{\n\n"))
            share = max(values / MAX_NODES, len(document.encode()) / _MOST_BYTES)
            if parts[-1] and filled + share > 1:
                parts.append([])
                filled = 0
            parts[-1].append(f"---\n{document}")
            filled += share
        for refusal in self.refusals:
            lines = [str(refusal), *refusal.drafts.splitlines()]
            parts[-1].append("".join(f"\n# {_comment(line)}" for line in lines) + "\n")
        return ["".join(part).removeprefix("---\n") for part in parts]

    def add(self, source: Source) -> None:
        # The notes keep the source, so it must not hold on to the file's data.
        rows, source = _named(source), replace(source, entries=[])
        refusals: dict[str, Refusal] = {}

        def refuse(draft: Draft, error: Unconvertible) -> Refusal:
            name = draft.name if isinstance(draft.name, str) else f"case {draft.name}"
            refusal = refusals.setdefault(str(error), Refusal(source, error.kind, str(error), name))
            refusal.numbers.append(draft.number)
            return refusal

        drafts = []
        for entry, draft in rows:
            try:
                entry.fill(draft, self.choices)
                drafts.append(draft)
            except Unconvertible as error:
                refuse(draft, error)
            except MisspeltColumn as error:
                raise BadInput(f"{source.place(entry.number)}: {error}") from None
        for alike in grouped(drafts):
            document = document_of(alike, self._free_name(alike))
            try:
                self._check(document, alike[0])
                self._accept(source, alike, document)
            except Unconvertible as error:
                [refusal, *_] = [refuse(draft, error) for draft in alike]
                if len(refusal.drafts) < _LONGEST_DRAFTS:
                    refusal.drafts += ("---\n" if refusal.drafts else "") + text_of(document, alike)
        self.refusals += sorted(refusals.values(), key=lambda refusal: min(refusal.numbers))

    def _check(self, document: dict[str, Any], first: Draft) -> None:
        """Gives the loader the template with its first row. Each row's own values were checked as it was read."""
        checked = dict(document)
        if "matrix" in document:
            checked["matrix"] = {axis: rows[:1] for axis, rows in document["matrix"].items()}
        options, problems = self.choices.options, self.choices.catalogue.problems
        options = replace(options, modules=options.modules | {module.root for module in first.modules})
        problems.clear()
        try:
            # Data files are not looked for: the way to them starts in a folder that may not exist yet.
            located = Document(self.target.absolute(), self.target.name, 1, checked, problems, detached=True)
            cases_of([located], self.choices.catalogue, options)
        except InvalidFiles as error:
            reason = "; ".join(dict.fromkeys(problem.message for problem in error.problems))
            if "add `golden`" in reason:
                raise Unconvertible(f"{reason}, or import with --golden", Kind.NO_GOLDEN) from None
            raise Unconvertible(reason, Kind.INVALID) from None

    def _free_name(self, drafts: list[Draft]) -> str:
        first = drafts[0]
        if drafts[1:]:
            wanted = first.operator
        else:
            wanted = first.name if isinstance(first.name, str) else f"{first.operator}-{first.name}"
        name = wanted = one_line(wanted, 1000) or "case"
        count = 1
        while name in self._names:
            count += 1
            name = f"{wanted}.{count}"
        return name

    def _accept(self, source: Source, drafts: list[Draft], document: dict[str, Any]) -> None:
        self._names.add(document["name"])
        self.rows += len(drafts)
        self.files |= drafts[0].files
        for draft in drafts:
            for note in dict.fromkeys(draft.notes):
                self.notes[note].append((source, draft.number))
        rows = counted(len(drafts), "row") if drafts[1:] else source.listed([drafts[0].number])
        heading = [f"{source.path.name}{source.title.removeprefix(str(source.path))}, {rows}"]
        heading += [f"run with {command_line(['--import', module.given])}" for module in drafts[0].modules]
        self.documents.append("".join(f"# {_comment(line)}\n" for line in heading) + text_of(document, drafts))


def _named(source: Source) -> Iterator[tuple[Entry, Draft]]:
    """Yields an empty draft for each row, under a name that no other row has."""
    names: set[str | int] = set()
    for entry in source.entries:
        given = entry.name if type(entry.name) is int else " ".join(str(entry.name or "").split())
        draft = Draft(given if given != "" else f"{source.unit}{entry.number}", entry.number)
        while draft.name in names:
            draft.name = f"{draft.name}-{source.unit}{entry.number}"
            draft.note(f"a row's name is repeated, so its {source.unit} is added to it")
        names.add(draft.name)
        yield entry, draft


def _comment(line: str) -> str:
    return " " * (len(line) - len(line.lstrip())) + one_line(line, 100_000)
