"""What a capture or a verification is asked to do, and the files that it leaves."""

from dataclasses import dataclass
from typing import Any

VARIABLE = "RUNNER_CAPTURE"  # holds the options, for startup/sitecustomize.py
DEFAULT_CAP_MIB = 1024
SUMMARY = "summary.txt"
NON_FINITE = "first-non-finite.yaml"
UNFINISHED = "unfinished.yaml"
FINDINGS = "findings-*.json"  # one for each process that is verified
# Made blank before the model starts. A process that stops recording writes the reason over it, or else removes it:
# neither needs room on the disk.
STOPPED = ".stopped"


@dataclass(frozen=True)
class CaptureOptions:
    """Plain values, because they reach the model's processes as JSON."""

    folder: str  # absolute, as are the other paths: the model may change its current folder
    start: str  # the folder from which files are named in messages
    store_floats: bool = False
    cap_mib: float = DEFAULT_CAP_MIB  # on the tensors that each process stores
    goldens: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()  # that definitions may call


@dataclass(frozen=True)
class VerifyOptions(CaptureOptions):
    """Here `folder` is a scratch folder, in which each process leaves what it has found."""

    suspects: str = ""  # the folder for the cases of the calls that fail
    every_call: bool = False
    standard: tuple[Any, ...] = ()
    required: tuple[Any, ...] = ()
    default_standard: str | None = None
    chip: str | None = None
    standards: tuple[str, ...] = ()  # folders
    imports: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()  # those that a suspect's case needs in order to be judged alike


def options_from(values: dict[str, Any]) -> CaptureOptions:
    """The options that were sent as JSON."""
    kind = VerifyOptions if "suspects" in values else CaptureOptions
    lists: dict[str, Any] = {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
    return kind(**values | lists)
