"""Describes what a capture or a verification is asked to do, and names the files that it leaves."""

from dataclasses import dataclass
from typing import Any

VARIABLE = "RUNNER_CAPTURE"  # This holds the options for startup/sitecustomize.py.
DEFAULT_CAP_MIB = 1024
SUMMARY = "summary.txt"
NON_FINITE = "first-non-finite.yaml"
UNFINISHED = "unfinished.yaml"
FINDINGS = "findings-*.json"  # Each process that is verified leaves one such file.
# This file is made blank before the model starts. A process that stops recording writes the reason over it, or else
# removes it: neither needs room on the disk.
STOPPED = ".stopped"


@dataclass(frozen=True)
class CaptureOptions:
    """Holds the options of a capture as plain values, because they reach the model's processes as JSON."""

    folder: str  # This is absolute, as are the other paths, since the model may change its current folder.
    start: str  # Messages name files from this folder.
    store_floats: bool = False
    cap_mib: float = DEFAULT_CAP_MIB  # This limits the tensors that each process stores.
    goldens: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()  # Definitions may call these modules.


@dataclass(frozen=True)
class VerifyOptions(CaptureOptions):
    """Holds the options of a verification. Here `folder` is a scratch folder for what each process has found."""

    suspects: str = ""  # The cases of the calls that fail go into this folder.
    every_call: bool = False
    standard: tuple[Any, ...] = ()
    required: tuple[Any, ...] = ()
    default_standard: str | None = None
    chip: str | None = None
    standards: tuple[str, ...] = ()  # These are folders of standards.
    imports: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()  # A suspect's case needs these flags in order to be judged alike.


def options_from(values: dict[str, Any]) -> CaptureOptions:
    """Rebuilds the options that were sent as JSON."""
    kind = VerifyOptions if "suspects" in values else CaptureOptions
    lists: dict[str, Any] = {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
    return kind(**values | lists)
