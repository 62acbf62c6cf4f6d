"""The command that repeats a case, however the run was started."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runner.engine.task import EngineOptions
from runner.results.types import CaseRecord
from runner.schedule.executor import DEFAULT_TIMEOUT, ExecutorSettings
from runner.spec.case import Case


def rerun_flags(
    settings: ExecutorSettings,
    options: EngineOptions,
    standard_folders: Sequence[str] = (),
    seed: int | None = None,
    baseline: Path | None = None,
) -> list[str]:
    """The flags that can change a verdict. A `seed` of None was never given, so the team's default holds."""
    words = [] if options.guards else ["--no-guards"]
    values_of: dict[str, Sequence[object]] = {
        "--seed": [seed],
        "--import": [module.given for module in options.imports],
        "--standard": list(map(_as_flag, options.choices.standard)),
        "--require-standard": list(map(_as_flag, options.choices.required)),
        "--standards": standard_folders,
        "--baseline": [baseline],
        "--threads": [settings.threads],
        "--timeout": [f"{settings.timeout:g}" if settings.timeout != DEFAULT_TIMEOUT else None],
    }
    for flag, values in values_of.items():
        for value in values:
            if value is not None:
                words += _option(flag, str(value))
    return words


def rerun_command(case: Case, record: CaseRecord, flags: Sequence[str], dump: Path | None = None) -> list[str]:
    """`dump` is the one whose inputs the case ran on."""
    path = str(dump or case.template.file)
    if path.startswith(("-", "@")) or "." not in path:  # which would be read as a flag, a bundled set or a command
        path = f"./{path}"
    target = ["replay", path] if dump else [path, *_option("--id", case.id)]
    return ["runner", *target, "--device", record["device"], *flags]


def _option(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _as_flag(selection: Any) -> str:
    """A choice of standards from Python, as the command line spells it."""
    if isinstance(selection, str | os.PathLike):
        return str(os.fspath(selection))
    return json.dumps(selection, default=os.fspath)
