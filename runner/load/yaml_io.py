"""This module reads and writes YAML.

It reads by the 1.2 rules, within the limits on size, into values that remember their lines.
"""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from runner.bundled import cache
from runner.errors import InvalidFiles, Problem
from runner.text import decode

MAX_BYTES = 16 * 2**20
MAX_NESTING = 64
MAX_NODES = 1_000_000

Keys = tuple[str | int, ...]

_TOO_DEEP = f"nesting is deeper than the limit of {MAX_NESTING} levels"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **{f"{sign}.{word}": float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "Inf", "INF")},
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]{1,400}|[-+]?[0-9]{1,3}(_[0-9]{3}){1,99})|(?P<based>0x[0-9a-fA-F]{1,400}|0o[0-7]{1,400})"
    r"|[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
)
_SLIPS = {
    r"^ *\t": "indent with spaces, not tabs",
    r"^\s*```": "remove the Markdown fence",
    r"^ *(\w+:)?[\xa0\u3000]": "replace the no-break or full-width space with a plain one",
    r"^\s*\w+：|[\[{][^#]*[：，]": "use the ASCII ':' and ',', not the full-width ones",
    r"^\s*\w+:[^\s]": "put a space after the colon",
}
_CORE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")}


class Quoted(str):
    """This is text that was written in quotes."""


class Table(dict[str, Any]):
    """This is a mapping that remembers the line of each key."""

    lines: dict[str, int]


class Items(list[Any]):
    """This is a list that remembers the line of each item."""

    lines: list[int]


@dataclass
class Document:
    """This is one YAML document, with the list that collects the mistakes found in it."""

    path: Path
    file: str  # This is the path as it is shown to the user.
    line: int
    data: Any
    problems: list[Problem] = field(default_factory=list)
    detached: bool = False  # A detached document was read from a dump, which holds the data of the files that it names.

    def line_of(self, keys: Keys) -> int:
        line, value = self.line, self.data
        for key in keys:
            try:
                line, value = value.lines[key], value[key]
            except (AttributeError, LookupError, TypeError):
                break
        return line

    def add_error(self, keys: Keys, message: str) -> None:
        self.problems.append(Problem(self.file, self.line_of(keys), message))


def shown(path: Path) -> str:
    """Returns the path to show. Files of `@aten` go by name, since their cache's place differs between machines."""
    return f"@aten/{path.stem}" if path.parent.parent == cache() / "aten" else os.path.relpath(path)


def read_documents(path: Path, problems: list[Problem]) -> list[Document]:
    """Returns the file's documents, less the empty ones. What cannot be read is added to `problems`."""
    file = shown(path)
    try:
        with path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise ValueError(
                f"the file is larger than the limit of {MAX_BYTES >> 20} MiB; put big data in an input's `file`"
            )
        text = decode(raw)
    except UnicodeDecodeError as error:
        problems.append(
            Problem(file, raw.count(b"\n", 0, error.start) + 1, "this is not UTF-8; save the file as UTF-8")
        )
    except (OSError, ValueError) as error:
        problems.append(
            Problem(file, 1, f"cannot read the file: {error.strerror}" if isinstance(error, OSError) else str(error))
        )
    else:
        return parse_documents(text, path.absolute(), file, problems)
    return []


def parse_documents(text: str, path: Path, file: str, problems: list[Problem]) -> list[Document]:
    documents: list[Document] = []
    try:
        for line, data in _EventReader(text, file, problems).documents():
            if data is not None:
                documents.append(Document(path, file, line, data, problems))
    except InvalidFiles as error:
        problems += error.problems
    except yaml.MarkedYAMLError as error:
        problems.append(_syntax_problem(error, text, file))
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        problems.append(Problem(file, line, f"not valid YAML: {error.reason}; remove the character"))
    return documents


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, file: str) -> Problem:
    unclosed = re.search("flow|quoted|simple key", error.context or "")
    mark = (error.context_mark if unclosed else None) or error.problem_mark
    line = mark.line + 1 if mark else 1
    if "nesting depth" in (error.problem or ""):  # libyaml looks ahead, and may meet its own limit first.
        return Problem(file, line, _TOO_DEEP)
    lines = text.split("\n")
    for number in (line, line - 1):  # A key that is not read as one is noticed on the line after it.
        for pattern, fix in _SLIPS.items():
            if 0 < number <= len(lines) and re.search(pattern, lines[number - 1]):
                return Problem(file, number, f"not valid YAML: {error.problem}; {fix}")
    hint = "check the indentation and brackets, and quote any expression that holds ': ' or starts with '[', '*' or '@'"
    if "flow" in (error.context or ""):
        hint = "close the bracket, or quote the expression: inside {...} or [...] commas and brackets belong to YAML"
    return Problem(file, line, f"not valid YAML: {error.problem}; {hint}")


def _scalar(event: yaml.ScalarEvent) -> Any:
    text: str = event.value
    if (event.style and not event.tag) or event.tag == "tag:yaml.org,2002:str":
        return Quoted(text)
    if text in _WORDS:
        return _WORDS[text]
    if number := _NUMBER.fullmatch(text):
        return int(text) if number["decimal"] else int(text, 0) if number["based"] else float(text)
    return text


class _EventReader:
    """This builds values from the parser's events, and holds them to the limits on size and depth."""

    def __init__(self, text: str, file: str, problems: list[Problem]) -> None:
        self.events: Iterator[Any] = yaml.parse(text, _LOADER)
        self.file, self.problems = file, problems
        # Each anchor has its value, its count of nodes and its height.
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.nodes = 0
        self.deepest = 0

    def documents(self) -> Iterator[tuple[int, Any]]:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                self.anchors.clear()
                first = next(self.events)
                data = self.value(first, 0)
                next(self.events)  # This is the document's end, or the sign that it was not read as meant.
                yield first.start_mark.line + 1, data

    def refusal(self, event: Any, message: str) -> InvalidFiles:
        return InvalidFiles([Problem(self.file, event.start_mark.line + 1, message)])

    def spend(self, event: Any, nodes: int, depth: int) -> None:
        self.nodes += nodes
        self.deepest = max(self.deepest, depth)
        if self.nodes > MAX_NODES:
            raise self.refusal(event, f"the file holds more than the limit of {MAX_NODES:,} values, aliases included")
        if depth > MAX_NESTING:
            raise self.refusal(event, _TOO_DEEP)

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refusal(
                    event,
                    f"*{event.anchor} names no anchor that is complete by this point of the same document; "
                    "an alias cannot hold itself, and an expression that starts with '*' needs quotes",
                )
            value, nodes, height = self.anchors[event.anchor]
            self.spend(event, nodes, depth + height)
            return value
        if event.tag and event.tag not in _CORE_TAGS:
            raise self.refusal(event, f"the tag {event.tag} is not allowed; write plain YAML")
        nodes_before, deepest_before, self.deepest = self.nodes, self.deepest, depth
        if isinstance(event, yaml.ScalarEvent):
            self.spend(event, 1, depth)
            value = _scalar(event)
        else:
            self.spend(event, 1, depth + 1)
            value = self.table(depth + 1) if isinstance(event, yaml.MappingStartEvent) else self.items(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.nodes - nodes_before, self.deepest - depth
        self.deepest = max(self.deepest, deepest_before)
        return value

    def items(self, depth: int) -> Items:
        items = Items()
        items.lines = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.lines.append(event.start_mark.line + 1)
            items.append(self.value(event, depth))
        return items

    def table(self, depth: int) -> Table:
        table = Table()
        table.lines = {}
        own: dict[str, int] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            written = self.value(event, depth)
            if isinstance(written, list | dict):
                raise self.refusal(event, "a key must be a plain name; quote an expression that holds ':' or brackets")
            key, line = getattr(event, "value", str(written)), event.start_mark.line + 1
            value = self.value(next(self.events), depth)
            if key in own:
                self.problems.append(Problem(self.file, line, f"'{key}' is already set on line {own[key]}; keep one"))
            own[key] = line
            if key == "<<" and not isinstance(written, Quoted):
                self.merge(table, value, event)
            else:
                table[key], table.lines[key] = value, line
        return table

    def merge(self, table: Table, sources: Any, event: Any) -> None:
        for source in sources if isinstance(sources, list) else [sources]:
            if not isinstance(source, Table):
                raise self.refusal(event, "'<<' merges a mapping or a list of mappings, such as <<: *common")
            for key in source:
                if key not in table:
                    table[key], table.lines[key] = source[key], source.lines[key]


def plain(value: Any) -> Any:
    """Returns the same data in Python's own types."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, str) else value


class _Writer(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """This writes YAML with no aliases, and quotes any text that would be read back as something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, value: str) -> Any:
        misread = isinstance(value, Quoted) or value in _WORDS or _NUMBER.fullmatch(value)
        return self.represent_scalar("tag:yaml.org,2002:str", str(value), style='"' if misread else None)

    def items(self, value: list[Any]) -> Any:
        return self.represent_sequence("tag:yaml.org,2002:seq", value, flow_style=len(repr(value)) < 100)


_Writer.add_multi_representer(dict, _Writer.represent_dict)
_Writer.add_multi_representer(list, _Writer.items)
_Writer.add_representer(list, _Writer.items)
_Writer.add_representer(str, _Writer.text)
_Writer.add_representer(Quoted, _Writer.text)


def write_document(data: dict[str, Any]) -> str:
    """Returns YAML that `parse_documents` reads back as the same data."""
    return yaml.dump(data, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=120)
