"""What a capture is asked to do, and the files that it leaves."""

from dataclasses import dataclass

DEFAULT_CAP_MIB = 1024
SUMMARY = "summary.txt"
NON_FINITE = "first-non-finite.yaml"
UNFINISHED = "unfinished.yaml"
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
