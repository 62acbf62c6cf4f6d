"""This module reads a team's defaults from `[tool.runner]`, in the nearest pyproject.toml that has that table."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from runner.errors import BadInput, suggest
from runner.load.standards import is_path
from runner.native.command import find_program
from runner.results.warning_codes import allowed_codes, denied_codes
from runner.text import decode

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# Each key is a flag's long name, and holds what that flag takes.
_WORDS = ("tag", "map", "program")  # The items of these lists are not paths.
_LISTS = ("paths", "imports", "standards", "standard", "require-standard", "deny", "allow", "watch", "goldens", *_WORDS)
_FILES = ("results", "junit", "html", "dump", "baseline", "certificate", "waivers")
_KINDS: dict[str, tuple[str, type | tuple[type, ...]]] = {
    **dict.fromkeys(_LISTS, ("text or a list of texts", (str, list))),
    **dict.fromkeys(
        (*_FILES, "default-standard", "device", "golden-device", "cluster", "color", "plan", "chip", "mode"),
        ("text", str),
    ),
    **dict.fromkeys(("seed", "jobs", "threads", "max-mismatches"), ("a whole number", int)),
    **dict.fromkeys(
        ("dump-all", "no-guards", "in-process", "verbose", "show-matches", "time"), ("true or false", bool)
    ),
    "timeout": ("a number", (int, float)),
}


def read_config(start: Path | None = None) -> dict[str, Any]:
    """Returns the settings by their names in Python, with paths made relative to the current folder."""
    start = Path(os.path.abspath(start or Path.cwd()))
    for path in (folder / "pyproject.toml" for folder in (start, *start.parents)):
        try:
            text = decode(path.read_bytes(), errors="replace")
        except OSError:
            continue
        try:
            table = tomllib.loads(text).get("tool", {}).get("runner")
        except tomllib.TOMLDecodeError as error:
            if "tool.runner" in text:
                raise BadInput(f"{os.path.relpath(path)}: not valid TOML: {error}") from None
            continue
        if isinstance(table, dict):
            settings = dict(_setting(path, text, key, value) for key, value in table.items())
            if programs := settings.pop("program", None):  # Programs travel with the imports.
                settings["imports"] = [*settings.get("imports", []), *programs]
            return settings
    return {}


def _setting(path: Path, text: str, written: str, value: Any) -> tuple[str, Any]:
    def mistake(message: str) -> BadInput:
        found = re.compile(rf"^[ \t\"']*{re.escape(written)}\b", re.MULTILINE).search(text, text.find("tool.runner"))
        line = text.count("\n", 0, found.start() if found else 0) + 1
        return BadInput(f"{os.path.relpath(path)}:{line}: [tool.runner] {message}")

    def located(item: str) -> str:
        stays = ("standard" in key.split("-") and (not is_path(item) or item.startswith(("{", "[")))) or key in _WORDS
        module = key == "imports" and not (item.endswith((".py", ".so")) or (path.parent / item).exists())
        return item if stays or module else os.path.relpath(path.parent / item)

    key = {"import": "imports", "j": "jobs", "tags": "tag"}.get(written, written.replace("_", "-"))
    if key not in _KINDS:
        raise mistake(f"has no key '{written}'{suggest(key, _KINDS)}")
    wanted, kinds = _KINDS[key]
    items = value if isinstance(value, list) else [value]
    right = isinstance(value, kinds) and isinstance(value, bool) == (kinds is bool)
    if not right or (key in _LISTS and not all(isinstance(item, str) for item in items)):
        raise mistake(f"{written} takes {wanted}, not {value!r}")
    if key in ("jobs", "threads", "timeout") and not value > 0:
        raise mistake(f"{written} must be above 0, not {value}")
    if key == "color" and value not in ("auto", "always", "never"):
        raise mistake(f"color is auto, always or never, not {value!r}")
    if key == "mode" and value not in ("eager", "compile"):
        raise mistake(f"mode is eager or compile, not {value!r}")
    if key == "program":
        try:
            return key, [find_program(item, path.parent) for item in items]
        except BadInput as error:
            raise mistake(str(error).removeprefix("--")) from None
    if codes_of := {"deny": denied_codes, "allow": allowed_codes}.get(key):
        try:
            return key, [code for item in items for code in codes_of(item)]
        except BadInput as error:
            raise mistake(f"{key}: {error}") from None
    if key in _LISTS:
        value = [located(item) for item in items]
    elif key in _FILES:
        value = Path(located(value))
    elif key == "default-standard" or (key in ("plan", "chip") and is_path(value)):
        value = located(value)
    return key.replace("-", "_"), value
