"""Watches the files whose change makes earlier results stale: those under --watch, and code that imports load."""

import hashlib
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from runner.errors import BadInput


def content_digest(path: Path, leave_out: Collection[Path] = ()) -> str:
    """Returns the digest of a file, or of a folder with its files' names. Hidden files and caches are left out."""
    digest = hashlib.sha256()
    if path.is_file():
        with path.open("rb") as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
    elif path.is_dir():
        for file in _files_under(path):
            if file.resolve() not in leave_out:
                digest.update(bytes(file.relative_to(path)) + b"\0" + content_digest(file).encode())
    else:
        return "absent"
    return digest.hexdigest()


def _files_under(top: Path) -> list[Path]:
    files: list[Path] = []
    visited = set()
    for folder, subfolders, names in os.walk(top, followlinks=True):
        if os.path.realpath(folder) in visited:  # A link has led back to this folder.
            subfolders.clear()
            continue
        visited.add(os.path.realpath(folder))
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name != "__pycache__")
        files += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
    return files


class Watched:
    """Holds a run's watched files. `digests` names them from the current folder; `outputs` are the run's own files."""

    def __init__(self, outputs: Iterable[Path]) -> None:
        self.digests: dict[str, str] = {}
        self._outputs = {path.resolve() for path in outputs}

    def add(self, paths: Iterable[Path]) -> dict[str, str]:
        """Watches these paths, and returns the digests of those that were not watched yet."""
        new = {name: self._digest(name) for name in map(_name, paths) if name not in self.digests}
        self.digests |= new
        return new

    def take_over(self, earlier: Mapping[Path, str]) -> str | None:
        """Watches an earlier run's files too, if all is as it was then. Otherwise gives a file that differs."""
        then = {_name(path): digest for path, digest in earlier.items()}
        for name, digest in then.items():
            if (self.digests.get(name) or self._digest(name)) != digest:
                return name
        known = set(then.values())
        for name, digest in self.digests.items():
            if digest not in known:  # This may be another build, which a search path now leads to.
                return name
        self.digests |= then
        return None

    def _digest(self, name: str) -> str:
        try:
            return content_digest(Path(name), self._outputs)[:16]
        except OSError as error:
            raise BadInput(f"cannot watch {error.filename or name}: {error.strerror or error}") from None


def _name(path: Path) -> str:
    """Returns a relative name for a file that may move with the project, and an absolute name for a system file."""
    absolute = os.path.abspath(path)
    if os.path.commonpath([absolute, os.getcwd()]) == Path(absolute).anchor:
        return absolute
    return os.path.relpath(absolute)
