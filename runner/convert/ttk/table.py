"""A whole table to YAML. Every row either becomes a case that the loader accepts, or is listed with the reason."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from runner.convert.csv_reader import Row, read_rows
from runner.convert.ttk import row as ttk
from runner.convert.ttk.cells import Unconvertible
from runner.errors import BadInput, InvalidFiles, Problem, nearest
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import cases_of
from runner.load.yaml_io import MAX_NODES, parse_documents, write_document
from runner.text import one_line

_LONGEST_PART = 2 * MAX_NODES  # characters; a value takes two at least, so the loader's limits hold
_COLUMNS = (*ttk.TEXT_COLUMNS, *ttk.LITERAL_COLUMNS)
_OTHER_MODES = ("op_name", "input_shapes", "input_dtypes", "input_formats", "output_inplace_indexes")


@dataclass
class Converted:
    documents: list[str] = field(default_factory=list)
    refusals: list[Problem] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)  # the refusals again, each with as much of its case as there is
    notes: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))  # the lines that each is about

    def parts(self) -> list[str]:
        """The YAML, in as few files as the limits on a file allow."""
        parts: list[list[str]] = [[]]
        length = 0
        for text in (*(f"---\n{document}" for document in self.documents), *self.comments):
            if length + len(text) > _LONGEST_PART and not text.startswith("\n#"):
                parts.append([])
                length = 0
            parts[-1].append(text)
            length += len(text)
        return ["".join(part).removeprefix("---\n") for part in parts]


def convert_table(text: str, file: str, target: Path, choices: LoadOptions, second: str) -> Converted:
    """`target` is where the YAML will lie, which decides the standards that it sees."""
    converted, catalogue, names = Converted(), Catalogue(), set[str]()
    for row in read_rows(text, file, ttk.HEADER_MARKS, (*ttk.LITERAL_COLUMNS, *ttk.BATCH_COLUMNS)):
        given = " ".join(row.cells.get("testcase_name", "").split()) or f"line{row.line}"
        name, document = given, ""
        while name in names:
            name += f"-line{row.line}"
        try:
            if row.flaw:
                raise Unconvertible(row.flaw)
            conversion = ttk.Conversion(row.cells, name, second)
            document = write_document(conversion.case)
            _validate(document, target, catalogue, choices)
        except Unconvertible as reason:
            refusal = Problem(file, row.line, one_line(f"{given} is not converted: {reason}", 1000))
            converted.refusals.append(refusal)
            lines = [str(refusal), *document.splitlines()]
            converted.comments.append("".join(f"\n# {_comment(line)}" for line in lines) + "\n")
            continue
        names.add(name)
        notes = [*conversion.notes, *_unused(row, file)]
        notes += ["a testcase_name is repeated, so its line is added to it"] * (name != given)
        for note in dict.fromkeys(notes):
            converted.notes[note].append(row.line)
        converted.documents.append(f"# {_comment(Path(file).name)}, line {row.line}\n{document}")
    return converted


def _comment(line: str) -> str:
    return " " * (len(line) - len(line.lstrip())) + one_line(line, 10_000)


def _validate(document: str, target: Path, catalogue: Catalogue, choices: LoadOptions) -> None:
    catalogue.problems.clear()
    try:
        cases_of(parse_documents(document, target.absolute(), target.name, catalogue.problems), catalogue, choices)
    except InvalidFiles as error:
        raise Unconvertible("; ".join(dict.fromkeys(problem.message for problem in error.problems))) from None


def _unused(row: Row, file: str) -> Iterator[str]:
    for column in row.cells:
        if column in ttk.BATCH_COLUMNS:
            yield f"{column} is not converted: results are not compared across cases"
        elif column not in _COLUMNS:
            meant = nearest(column, ttk.LITERAL_COLUMNS) if column not in _OTHER_MODES else None
            if meant and meant not in row.cells and abs(len(meant) - len(column)) <= 2:
                raise BadInput(
                    f"{file}:{row.line}: unknown column '{one_line(column)}'; rename it, to '{meant}' if that is meant"
                )
            yield f"the column '{one_line(column)}' is not one of TTK's end-to-end columns, and is left out"
