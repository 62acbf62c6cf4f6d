"""Reads an earlier run's results as they are seen from the current folder."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.load import aten
from runner.results.jsonl import Results
from runner.results.types import CaseRecord
from runner.spec.case import Case
from runner.storage import is_own, sole_writer, to_json, write_atomically, writing

_SUPERSEDED = "a later run was to replace these results and did not get that far; run it again, or --resume it"


class EarlierRun:
    """Gives an earlier run's records, with their files named from here and not from where that run started.

    A file of `suite` gets the very name that the suite has for it, whatever links lead there.
    """

    def __init__(self, path: Path, suite: Sequence[Case] = ()) -> None:
        self._results = Results(path)
        self.path, self.header = path, self._results.header
        watched = dict(self.header.get("watched") or {})
        files = set()
        for record in self._results:
            files.add(record["file"])
            watched |= record.get("watched") or {}
        current = {os.path.realpath(file): file for file in {case.template.file for case in suite}}

        def fit(folder: Path) -> tuple[int, int]:
            found = [os.path.realpath(folder / file) for file in files]
            return sum(file in current for file in found), sum(map(os.path.exists, found))

        # The file may have been moved or copied since, and the folder that it names is then the wrong one.
        beside, named = path.resolve().parent, self.header.get("folder")
        self.folder = max([beside / named, Path.cwd()] if named else [Path.cwd(), beside], key=fit)
        self.watched = {self.folder / name: digest for name, digest in watched.items()}
        self._files = {file: current.get(os.path.realpath(self.folder / file)) or self.here(file) for file in files}

    def __iter__(self) -> Iterator[CaseRecord]:
        for record in self._results:
            record["file"] = self._files.get(record["file"], record["file"])
            record.pop("watched", None)
            if record.get("dump"):
                record["dump"] = self.here(record["dump"])
            yield record

    def here(self, path: str) -> str:
        """Turns a path that the earlier run was given into a path from the current folder."""
        return path if os.path.isabs(path) or aten.is_named(path) else os.path.relpath(self.folder / path)


def start_folder(results: Path) -> str:
    """Returns the current folder, as the header of this results file names it."""
    return os.path.relpath(Path.cwd(), results.resolve().parent)


def supersede(results: Path) -> None:
    """Marks results that are about to be replaced. If that fails they are no verdict, and yet no record is lost."""
    if not is_own("results", results):
        return
    with sole_writer(results), writing(results), results.open("rb") as old, contextlib.suppress(ValueError):
        header = json.loads(old.readline())
        header["gaps"] = list(dict.fromkeys([*(header.get("gaps") or ()), _SUPERSEDED]))
        with write_atomically(results) as new:
            new.write(to_json(header).encode() + b"\n")
            shutil.copyfileobj(old, new)


def open_unless_new(path: Path, suite: Sequence[Case]) -> EarlierRun | None:
    """Opens an earlier run, or returns None if it never got as far as a whole first line."""
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        first = stream.readline()
    if not first.endswith(b"\n") and b'{"type": "run"'.startswith(first[:14]):
        return None
    return EarlierRun(path, suite)
