"""This module finds what differs between two runs in the files and flags that all their cases share."""

from collections.abc import Mapping, Sequence

from runner.results.types import RunHeader
from runner.text import at_most, command_line, one_line

_NAME_CODE = ("--import", "--program", "--baseline")


def shared_files(header: RunHeader) -> dict[str, str]:
    """Returns the digest of each import, each watched file and the baseline."""
    files = {**(header.get("watched") or {}), **(header.get("imports") or {})}
    if header.get("baseline"):
        files["the baseline"] = header["baseline"]
    return files


def names_code(header: RunHeader) -> bool:
    """Says whether the run was given a file whose edit changes the fingerprint of every case."""
    return any(word.startswith(_NAME_CODE) for word in header.get("flags") or ())


def edited_files(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Returns one line that names the files that changed, or no line if none did."""
    names = [name for name, digest in old.items() if new.get(name, digest) != digest]
    return [one_line(f"{', '.join(at_most(names, 8))} changed", 2000)] if names else []


def changed_flags(before: RunHeader, after: RunHeader) -> list[str]:
    if before.get("flags") is None or after.get("flags") is None:
        return []
    old, new = _options(before["flags"]), _options(after["flags"])
    lines = []
    for run, own, other in (("the earlier run", old, new), ("this run", new, old)):
        if only := [option for option in own if option not in other]:
            lines.append(one_line(f"only {run} has {' '.join(only)}", 2000))
    return lines


def _options(words: Sequence[str]) -> list[str]:
    """Returns each flag with its value, less the seed, which the environment tells."""
    options: list[list[str]] = []
    for word in words:
        if word.startswith("--") or not options:
            options.append([])
        options[-1].append(word)
    return [command_line(option) for option in options if not option[0].startswith("--seed")]
