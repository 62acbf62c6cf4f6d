"""This module finds the files of one kind in a folder. A suffix counts in any letter case."""

import os
from pathlib import Path

from runner.errors import BadInput

SUFFIXES = (".yaml", ".yml")


def has_suffix(path: Path | str, suffixes: tuple[str, ...] = SUFFIXES) -> bool:
    return str(path).lower().endswith(suffixes)


def yaml_in(folder: Path) -> list[Path]:
    """Returns the YAML files of a folder, but not those of its subfolders."""
    return sorted(filter(has_suffix, folder.iterdir())) if folder.is_dir() else []


def files_under(top: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    """Returns the files at any depth that are not hidden. Links are followed last, so a folder keeps its own name."""

    def refuse(error: OSError) -> None:
        raise BadInput(f"{error.filename}: cannot read the folder: {error.strerror}")

    files: list[Path] = []
    starts, visited = [top], set(top.resolve().parents)
    for start in starts:
        for folder, subfolders, names in os.walk(start, onerror=refuse):
            if (real := Path(folder).resolve()) in visited:
                subfolders.clear()
                continue
            visited.add(real)
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            starts += filter(os.path.islink, (Path(folder, name) for name in subfolders))
            files += [Path(folder, name) for name in names if has_suffix(name, suffixes) and not name.startswith(".")]
    return sorted(files)
