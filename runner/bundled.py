"""Where the bundled schemas, standards and cases are: inside an installed package, or beside it in a checkout."""

from pathlib import Path


def bundled(folder: str) -> Path:
    package = Path(__file__).resolve().parent
    installed = package / "_data"
    return (installed if installed.is_dir() else package.parent) / folder
