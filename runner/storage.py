"""This module writes files so that a reader never sees half of one, no two writers meet and nothing is lost.

It also writes strict JSON.
"""

import contextlib
import hashlib
import json
import math
import os
import re
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from runner.errors import BadInput, Unavailable

# These patterns match the start of each kind of file, by the flag that writes it.
_PAGE = rb"""content="default-src 'none'; style-src 'unsafe-inline'"""
_MARKS = {
    "results": rb'\A(\{[^\n]*"type": ?"run"|\{["type: run]*\Z)',  # The first line may have been cut short.
    "junit": rb'<testsuites name="runner"',
    "html": _PAGE + rb"; img-src data:; script-src 'sha256-",
    "csv": rb"\A(\xef\xbb\xbf)?file,line,id,op,",
    "markdown": rb"\A## (PASSED|FAILED|INCOMPLETE|NOTHING JUDGED): ",
    "certificate": rb'(?s)\A\{[^{]*"certified": (true|false)|' + _PAGE + rb'">.*<small>Precision acceptance',
}


def is_own(flag: str, path: Path) -> bool:
    """Says whether the file is there, and is of the kind that this flag writes."""
    if not os.path.isfile(path):
        return False
    with writing(path), path.open("rb") as stream:
        return re.search(_MARKS[flag], stream.read(4096)) is not None


def refuse_foreign(flag: str, path: Path) -> None:
    if os.path.isfile(path) and path.stat().st_size and not is_own(flag, path):
        raise BadInput(
            f"{path}: --{flag} would overwrite this file, which it did not write; remove it or choose another name"
        )


def remove_own(flag: str, path: Path | None) -> None:
    """Call this before anything can go wrong, so that an earlier verdict never stands for a run that died."""
    if path and is_own(flag, path):
        with writing(path):
            path.resolve().unlink(missing_ok=True)


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[IO[bytes]]:
    if path.exists() and not path.is_file():  # A device such as /dev/stdout must not be replaced.
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as stream:
            yield stream
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """A failure to write becomes an error that names the file and the cause, such as a full disk."""
    try:
        yield
    except OSError as error:
        raise Unavailable(f"cannot write {path}: {error.strerror or error}") from None


@contextlib.contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuses every other claim to the file meanwhile. The lock is beside it, because writing replaces the file."""
    if sys.platform == "win32" or (path.exists() and not path.is_file()):
        yield
        return
    import fcntl

    target = path.resolve()
    lock = target.with_name(f".{file_name(target.name, target.name)}.lock")
    while True:
        with writing(path):
            lock.parent.mkdir(parents=True, exist_ok=True)
            stream = lock.open("ab")
        with stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BadInput(f"{path}: another run is writing this file; wait for it, or give another file") from None
            except OSError:
                pass  # This file system has no locks, which is no reason to refuse a run.
            if os.fstat(stream.fileno()).st_nlink == 0:  # Its last holder removed it just now.
                continue
            try:
                yield
            finally:
                lock.unlink(missing_ok=True)
            return


def write_text(path: Path, text: str) -> None:
    with writing(path), write_atomically(path) as stream:
        stream.write(text.encode(errors="backslashreplace"))


def file_name(readable: str, identity: object) -> str:
    """Returns a name that is safe on any file system, and as distinct as `identity` is."""
    stem = re.sub(r"[^\w=.-]+", "_", readable).strip("._-").encode()[:120].decode(errors="ignore")
    return f"{stem}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:10]}".lstrip("-")


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: object) -> str:
    """Returns strict JSON on one line, in which NaN and Inf are the strings "nan", "inf" and "-inf"."""
    try:
        return json.dumps(value, allow_nan=False, check_circular=False)
    except ValueError:
        return json.dumps(_finite(value), allow_nan=False)
