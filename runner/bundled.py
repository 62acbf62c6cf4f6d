"""The bundled schemas, standards and cases lie inside an installed package, or beside it in a checkout."""

import os
from pathlib import Path


def bundled(folder: str) -> Path:
    package = Path(__file__).resolve().parent
    installed = package / "_data"
    return (installed if installed.is_dir() else package.parent) / folder


def cache() -> Path:
    """Returns the folder for what is slow to make, and can be made again."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("RUNNER_CACHE") or Path(home, "op-precision-runner")).absolute()
