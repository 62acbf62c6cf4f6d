"""The case files of `@aten` are made once from the installed torch's OpInfo samples, and kept in the cache.

Another process writes them, since OpInfo is slow to import, changes torch's settings, and must not meet a back end.
"""

import fnmatch
import hashlib
import importlib.metadata
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from runner.bundled import cache
from runner.errors import BadInput, Unavailable, suggest
from runner.spec.select import matcher

NAME = "@aten"
INDEX = "operators.txt"
DTYPES = ("fp32", "fp16", "bf16", "int32", "int64", "complex64")
MOST_SAMPLES = 6  # This limit is for one operator in one dtype.
_WRITER = Path(__file__).parents[1] / "opinfo"


def is_named(path: str) -> bool:
    """Says whether the path is the whole suite, or `@aten/PATTERN` for some of its operators."""
    return path.partition("/")[0] == NAME and not os.path.exists(path)


def case_files(paths: Sequence[str]) -> dict[str, list[Path]]:
    """Returns the files for each path that names this suite. Those that are not there yet are all written at once."""
    patterns = {path: path.partition("/")[2] or "*" for path in paths if is_named(path)}
    if not patterns:
        return {}
    folder = _folder()
    known, files = _operators(folder, list(patterns.values())), {}
    for path, pattern in patterns.items():
        files[path] = [folder / f"{name}.yaml" for name in fnmatch.filter(known, pattern)]
        if not files[path]:
            raise BadInput(f"{path}: OpInfo has no such operator{suggest(pattern, known)}")
    if absent := [file.stem for found in files.values() for file in found if not file.exists()]:
        _write(folder, absent)
    return files


def narrowed(paths: Sequence[str], keywords: Sequence[str], ids: Sequence[str]) -> list[str]:
    """Narrows `@aten` among the paths to the operators that the filters could keep, so the rest need not load."""
    if not (NAME in paths and is_named(NAME) and (keywords or ids)):
        return list(paths)
    tests = list(map(matcher, keywords))
    axes = [
        f"[dtype={dtype},sample={sample},direction={direction}]"
        for dtype in DTYPES
        for sample in range(MOST_SAMPLES)
        for direction in ("forward", "backward")
    ]

    def is_kept(case: str) -> bool:
        return (not ids or case in ids) and all(test(case) for test in tests)

    names = [name for name in _operators(_folder(), []) if any(is_kept(name + end) for end in axes)]
    return [kept for path in paths for kept in ([f"{NAME}/{name}" for name in names] if path == NAME else [path])]


def _folder() -> Path:
    """Returns the cache's folder. Each torch has its own, and so has each version of what writes the cases."""
    sources = b"".join(path.read_bytes() for path in [Path(__file__), *sorted(_WRITER.glob("*.*"))])
    return cache() / "aten" / f"torch-{importlib.metadata.version('torch')}-{hashlib.sha256(sources).hexdigest()[:8]}"


def _operators(folder: Path, wanted: Sequence[str]) -> list[str]:
    """Returns every operator's name. If OpInfo must be imported for that, the `wanted` cases are written too."""
    if not (folder / INDEX).exists():
        _write(folder, wanted)
    return (folder / INDEX).read_text().split()


def _write(folder: Path, patterns: Sequence[str]) -> None:
    print(f"{NAME}: making cases from torch's OpInfo samples, once, in {folder}", file=sys.stderr)
    alone = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "CUDA_VISIBLE_DEVICES": "", "PYTHONHASHSEED": "0"}
    done = subprocess.run(
        [sys.executable, "-m", "runner.opinfo", folder, *patterns],
        env=os.environ | alone | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise Unavailable(f"{NAME}: the cases could not be made (exit code {done.returncode}):\n{done.stderr[-3000:]}")
