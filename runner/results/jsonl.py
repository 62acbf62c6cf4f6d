"""This module reads and writes a results file, which is JSON Lines: the run first, and then a line for each case."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

from runner.errors import BadInput
from runner.results.types import STATUSES, VERSION, CaseRecord, RunHeader
from runner.results.validate import check_line
from runner.storage import sole_writer, to_json, write_atomically, writing


class Results:
    """This is a stored run. Iterating reads its cases from disk, less a last line that was cut short."""

    def __init__(self, path: Path) -> None:
        self.path = path
        header = next(self._lines(), (1, None))[1]
        if header is None or header.get("type") != "run" or not isinstance(header.get("environment"), dict):
            raise BadInput(f"{path}:1: this is not a results file; write one with --results")
        if isinstance(header.get("version"), int | float) and header["version"] > VERSION:
            raise BadInput(f"{path}:1: format version {header.get('version')} is unknown here; upgrade runner")
        check_line(header, f"{path}:1")
        self.header = cast(RunHeader, header)
        self._checked = 0  # This many lines have been validated.

    def __iter__(self) -> Iterator[CaseRecord]:
        for number, record in self._lines():
            if record.get("type") == "run" and number > 1:
                raise BadInput(f"{self.path}:{number}: a second run starts here; give each run a file of its own")
            if record.get("type") == "case":
                named = isinstance(record.get("id"), str) and isinstance(record.get("file"), str)
                if not named or record.get("status") not in STATUSES:
                    raise BadInput(f"{self.path}:{number}: this case lacks a valid id, file or status")
                if number > self._checked:
                    check_line(record, str(self.path))
                    self._checked = number
                yield cast(CaseRecord, record)

    def _lines(self) -> Iterator[tuple[int, dict[str, Any]]]:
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
    """A writer starts the file in one step, with the header and any kept records, and then adds a line at a time.

    It is the file's sole writer until it is closed. `claimed` says that the caller has seen to that.
    """

    def __init__(self, path: Path, header: RunHeader, kept: Iterable[CaseRecord] = (), claimed: bool = False) -> None:
        self.path = path
        with contextlib.ExitStack() as stack, writing(path):
            if not claimed:
                stack.enter_context(sole_writer(path))
            with write_atomically(path) as stream:
                stream.write(_line(header))
                stream.writelines(map(_line, kept))
            self._stream = stack.enter_context(path.open("ab", buffering=0))
            self._exit = stack.pop_all()

    def add(self, record: CaseRecord) -> None:
        line = _line(record)
        with writing(self.path):
            while line:
                line = line[self._stream.write(line) :]

    def close(self) -> None:
        self._exit.close()


def _line(record: RunHeader | CaseRecord) -> bytes:
    return to_json(record).encode() + b"\n"
