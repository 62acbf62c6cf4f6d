"""Learns from the dynamic loader which libraries and further programs a user's programs load.

`--resume` watches them. Importing this does not import torch.
"""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

_noted: set[str] = set()


def take_noted() -> set[str]:
    """Returns the files that have been noted in this process since the last call."""
    files = set(_noted)
    _noted.clear()
    return files


def note_linked(files: Iterable[Path], variables: Mapping[str, str]) -> None:
    """Notes what the search path leads to now, without running the program: it may lead to another build."""
    if ldd := shutil.which("ldd"):
        done = subprocess.run([ldd, *files], env=variables, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        _noted.update(re.findall(r"(?:\t|=> )(/.*) \(0x", os.fsdecode(done.stdout)))


@contextlib.contextmanager
def noting_loads(folder: Path) -> Iterator[dict[str, str]]:
    """Gives variables that make each process log what it loads, with dlopen too. The folder is then removed."""
    try:
        yield {} if "LD_DEBUG" in os.environ else {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(folder / "log")}
    finally:
        for log in folder.glob("*"):
            for name in re.findall(r"\t(?:calling init|initialize program): (.+)", os.fsdecode(log.read_bytes())):
                if os.path.isabs(file := shutil.which(name) or name):
                    _noted.add(file)
        shutil.rmtree(folder, ignore_errors=True)
