"""Writing files so that a reader never sees half of one, and strict JSON."""

import contextlib
import hashlib
import json
import math
import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from runner.errors import Unavailable


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[IO[bytes]]:
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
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


def write_text(path: Path, text: str) -> None:
    with writing(path), write_atomically(path) as stream:
        stream.write(text.encode(errors="backslashreplace"))


def file_name(readable: str, identity: object) -> str:
    """A name that is safe on any file system, and as distinct as `identity` is."""
    stem = re.sub(r"[^\w=.-]+", "_", readable).strip("._-").encode()[:120].decode(errors="ignore")
    return f"{stem}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:10]}".lstrip("-")


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any) -> str:
    """Strict JSON on one line, in which NaN and Inf are the strings "nan", "inf" and "-inf"."""
    try:
        return json.dumps(value, allow_nan=False)
    except ValueError:
        return json.dumps(_finite(value), allow_nan=False)
