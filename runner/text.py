"""This module reads text from a file's bytes, and makes text harmless for a terminal, a log or a shell."""

import codecs
import enum
import functools
import re
import shlex
from collections.abc import Iterable

JSON_TYPES = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "nothing",
}

# This joins the lines of a message, which then still reads well where a report puts it on one line.
BETWEEN_LINES = ";\n"

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_WORKFLOW_COMMAND = re.compile(r"^([^\S\n]*):(?=:)", re.MULTILINE)


class TextEnum(str, enum.Enum):
    """A member equals its value and prints as it. This stands in for `enum.StrEnum`, which Python 3.10 lacks."""

    def __str__(self) -> str:
        return str.__str__(self)

    def __format__(self, spec: str) -> str:
        return str.__format__(self, spec)


def decode(raw: bytes, encoding: str | None = None, errors: str = "strict") -> str:
    """Returns a file's text, less any byte order mark. By default it is UTF-8, or UTF-16 after that format's mark."""
    if encoding is None:
        encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    return raw.decode(encoding, errors).lstrip("\ufeff")


def printable(text: str) -> str:
    """Spells out control characters other than tabs and line ends, so that the text is fit for a terminal or XML."""
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def for_log(text: str) -> str:
    """Makes text printable, and never a command to GitHub Actions.

    `::` would start a command at the beginning of a line, and `##[` would anywhere.
    """
    return _WORKFLOW_COMMAND.sub(r"\1\\:", printable(text)).replace("##[", "##\\[")


def one_line(text: object, most: int = 200) -> str:
    line = printable(" ".join(str(text).split()))
    return line if len(line) <= most else line[: most - 3] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(parts: Iterable[str]) -> str:
    """Returns one message, with a line for each different part."""
    return BETWEEN_LINES.join(dict.fromkeys(parts))


def at_most(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most + 1 else [*lines[:most], f"and {len(lines) - most:,} more"]


def command_line(words: Iterable[object]) -> str:
    """Returns one line that a shell splits into exactly these words."""
    return " ".join(map(_quoted, map(str, words)))


@functools.lru_cache(maxsize=1024)  # The commands of a run share most of their words.
def _quoted(word: str) -> str:
    if word == for_log(word) and "\n" not in word and "\t" not in word:
        return shlex.quote(word)
    raw = word.encode(errors="surrogateescape" if re.search("[\udc80-\udcff]", word) else "backslashreplace")
    return "$'" + "".join(chr(b) if 32 <= b < 127 and chr(b) not in "'\\#" else f"\\x{b:02x}" for b in raw) + "'"
