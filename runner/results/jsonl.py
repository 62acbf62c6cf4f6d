"""The results file: JSON Lines, with the run first and then one line for each case."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from runner.errors import BadInput
from runner.storage import to_json, write_atomically, writing

Record = dict[str, Any]

VERSION = 1
STATUSES = ("pass", "fail", "error", "crash", "timeout", "xpass", "xfail", "skip")
BAD = frozenset({"fail", "error", "crash", "timeout", "xpass"})


def key_of(record: Mapping[str, Any]) -> tuple[str, str]:
    return record["file"], record["id"]


def exit_code(counts: Counter[str]) -> int:
    """From the number of cases of each status."""
    return 1 if any(counts[status] for status in BAD) else 0 if counts["pass"] or counts["xfail"] else 5


class Results:
    """A stored run. Iterating reads its cases from disk, less a last line that was cut short."""

    def __init__(self, path: Path) -> None:
        self.path = path
        header = next(self._lines(), (1, None))[1]
        if header is None or header.get("type") != "run" or not isinstance(header.get("environment"), dict):
            raise BadInput(f"{path}:1: this is not a results file; write one with --results")
        if not isinstance(header.get("version"), int) or header["version"] > VERSION:
            raise BadInput(f"{path}:1: format version {header.get('version')} is unknown here; upgrade runner")
        self.header: Record = header

    def __iter__(self) -> Iterator[Record]:
        for number, record in self._lines():
            if record.get("type") == "run" and number > 1:
                raise BadInput(f"{self.path}:{number}: a second run starts here; give each run a file of its own")
            if record.get("type") == "case":
                named = isinstance(record.get("id"), str) and isinstance(record.get("file"), str)
                if not named or record.get("status") not in STATUSES:
                    raise BadInput(f"{self.path}:{number}: this case lacks a valid id, file or status")
                yield record

    def _lines(self) -> Iterator[tuple[int, Record]]:
        try:
            with self.path.open("rb") as stream:
                for number, line in enumerate(stream, 1):
                    try:
                        record = json.loads(line) if line.strip() else {}
                    except (ValueError, RecursionError):
                        if not line.endswith(b"\n"):
                            return
                        record = None
                    if not isinstance(record, dict):
                        raise BadInput(f"{self.path}:{number}: this line is not a JSON object, so the file is damaged")
                    yield number, record
        except OSError as error:
            raise BadInput(f"{self.path}: {error.strerror or error}") from None


class ResultsWriter:
    """Starts the file with the header and any records kept from before, in one step; then adds a line at a time."""

    def __init__(self, path: Path, header: Record, kept: Iterable[Record] = ()) -> None:
        self.path = path
        with writing(path):
            with write_atomically(path) as stream:
                stream.write(_line(header))
                stream.writelines(map(_line, kept))
            self._stream = path.open("ab", buffering=0)

    def add(self, record: Record) -> None:
        line = _line(record)
        with writing(self.path):
            while line:
                line = line[self._stream.write(line) :]

    def close(self) -> None:
        self._stream.close()


def _line(record: Record) -> bytes:
    return to_json(record).encode() + b"\n"
