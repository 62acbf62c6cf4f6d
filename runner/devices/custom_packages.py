"""Finds the folders in which CANN looks for custom operators. Importing this does not import torch.

CANN passes over a wrong one without a word, and the stock operator then runs in place of the one under test.
"""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path

from runner.errors import BadInput, nearest
from runner.text import decode

_VARIABLE = "ASCEND_CUSTOM_OPP_PATH"
# An installed package has one of these at least. One that is only for graphs has no op_api.
_PARTS = (
    *("op_api/lib", "op_api/include", "op_impl", "op_proto", "custom_fusion_passes"),
    *("framework/onnx", "framework/tensorflow", "framework/caffe"),
)


def custom_folders(variables: Mapping[str, str] = os.environ) -> list[Path]:
    """Returns the folders by priority: ASCEND_CUSTOM_OPP_PATH, then the vendors'. Raises BadInput if one is wrong."""
    entries = [Path(entry).absolute() for entry in variables.get(_VARIABLE, "").split(":") if entry]
    entries = [
        entry for entry in entries if not entry.name.startswith("torchair_custom_op_")
    ]  # torch_npu adds these itself.
    for folder in entries:
        if not _is_package(folder):
            raise _wrong(_VARIABLE, folder)
    if operators := variables.get("ASCEND_OPP_PATH"):
        entries += _vendors(Path(operators, "vendors/config.ini").absolute())
    return list(dict.fromkeys(entries))


def _vendors(config: Path) -> list[Path]:
    text = decode(config.read_bytes(), errors="replace") if config.is_file() else ""
    line = re.search(r"^load_priority=(.*)", text, re.MULTILINE)
    folders = [config.parent / name.strip() for name in (line[1].split(",") if line else []) if name.strip()]
    for folder in folders:
        # Installers write this list, so a folder with nothing that we know is taken for a package of another kind.
        if not _is_package(folder) and (not os.path.isdir(folder) or _likely_package(folder)):
            raise _wrong(f"load_priority in {config}", folder)
    return folders


def _is_package(folder: Path) -> bool:
    return any(os.path.isdir(folder / part) for part in _PARTS)


def _wrong(source: str, folder: Path) -> BadInput:
    problem = "is not a package's top folder, with op_api or op_impl" if os.path.exists(folder) else "does not exist"
    likely = _likely_package(folder)
    hint = f"did you mean '{likely}'?" if likely else "correct or remove that entry"
    return BadInput(f"{source} names '{folder}', which {problem}, so CANN would run its stock operators; {hint}")


def _likely_package(folder: Path) -> Path | None:
    """Looks for a package at, above or below the folder, once its spelling is corrected."""
    place = Path()
    for part in folder.parts:
        if not os.path.exists(place / part):
            part = nearest(part, glob.glob("*", root_dir=place)) or part
        place /= part
    depths = ("*", "vendors/*", "*/vendors/*")
    below = (place / name for depth in depths for name in sorted(glob.glob(depth, root_dir=place)))
    return next(filter(_is_package, (place, *place.parents, *below)), None)
