"""Parses the value of --device. Importing this does not import torch."""

import re
from dataclasses import dataclass

from runner.errors import BadInput


@dataclass(frozen=True)
class DeviceSelection:
    """Names the devices that a run asks for, which are all of one kind."""

    kind: str | None = None  # None stands for the first kind that works.
    indices: tuple[int, ...] = (0,)  # An empty tuple stands for all of them.


def parse_devices(text: str | None) -> DeviceSelection:
    words = (text or "auto").lower().replace(" ", "")
    if words in ("auto", "all"):
        return DeviceSelection(None, () if words == "all" else (0,))
    found = re.fullmatch(r"([a-z][a-z_]*)(?::(all|\d+(?:,(?:\1:)?\d+)*))?", words)
    if found is None or (found[1] == "cpu" and found[2] not in (None, "0", "all")):
        raise BadInput(
            f"--device {text}: give npu, cuda, cpu, another kind or all; or some of one kind, as in npu:0,1 or npu:all"
        )
    return DeviceSelection(found[1], tuple(dict.fromkeys(map(int, re.findall(r"\d+", found[2] or "0")))))
