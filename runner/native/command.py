"""Finds a user's own program, which --program names. Importing this does not import torch."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from runner.errors import BadInput
from runner.imports import Import
from runner.native.program_files import note_linked
from runner.spec.native import PROGRAM_NAME, program_root


@dataclass(frozen=True)
class ExternalProgram(Import):
    """Holds a command that cases may run. It travels with the imports, as the rest of the user's code does."""

    flag: ClassVar[str] = "--program"
    command: tuple[str, ...] = ()

    def files(self) -> list[Path]:
        paths = [Path(word.rpartition("=")[2] if word.startswith("-") else word) for word in self.command]
        named = [path for path in paths if path.is_absolute() and os.path.isfile(path) and os.access(path, os.R_OK)]
        # This includes a Python script's own modules.
        return [file for path in named for file in Import("", "", path).files()]

    def variables(self) -> dict[str, str]:
        """Returns the program's environment, with what a launcher such as `env` sets."""
        settings = (re.fullmatch(r"(\w+)=(.*)", word) for word in self.command)
        return os.environ | {found[1]: found[2] for found in settings if found}

    def digest(self) -> str:
        return f"{self.given} {super().digest()}"

    def load(self) -> None:
        """Only notes the program's libraries. There is nothing to load, since each call starts it afresh."""
        note_linked(self.files(), self.variables())


def find_program(given: str, folder: Path | None = None) -> ExternalProgram:
    """Parses NAME=COMMAND. It will run in another folder, so each word that names a file here becomes absolute."""
    name, _, text = given.partition("=")
    if not re.fullmatch(PROGRAM_NAME, name) or not text.strip():
        raise BadInput(f"--program {given}: write NAME=COMMAND, as in add=build/add")
    base = os.path.abspath(folder or ".")
    try:
        first, *rest = [text] if os.path.isfile(os.path.join(base, text)) else shlex.split(text)
    except ValueError as error:
        raise BadInput(f"--program {given}: {str(error).lower()}") from None
    command = (_executable(given, first, base), *(_anchored(word, base) for word in rest))
    if folder:  # The same words then mean the same on a command line.
        given = f"{name}={shlex.join(command)}"
    return ExternalProgram(given, program_root(name), None, command=command)


def _executable(given: str, word: str, base: str) -> str:
    if os.sep not in word and (installed := shutil.which(word)):
        return os.path.abspath(installed)
    path = os.path.normpath(os.path.join(base, os.path.expanduser(word)))
    if not os.path.isfile(path):
        hint = "; no shell runs it, so set variables with `env`" if "=" in word else ""
        raise BadInput(f"--program {given}: there is no program '{word}'{hint}")
    if not os.access(path, os.X_OK):
        raise BadInput(f"--program {given}: {word} is not executable; chmod +x it, or put its interpreter first")
    return path


def _anchored(word: str, base: str) -> str:
    option, equals, value = word.rpartition("=") if word.startswith("-") else ("", "", word)
    path = os.path.join(base, value)
    return f"{option}{equals}{os.path.normpath(path)}" if os.path.isfile(path) else word
