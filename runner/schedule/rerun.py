"""Builds the command that repeats a case, however the run was started."""

import itertools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runner.engine.task import EngineOptions
from runner.load import aten
from runner.results.types import CaseRecord, Environment
from runner.schedule.executor import DEFAULT_TIMEOUT, ExecutorSettings
from runner.spec.case import Case


def rerun_flags(
    settings: ExecutorSettings,
    options: EngineOptions,
    standard_folders: Sequence[str] = (),
    seed: int | None = None,
    baseline: Path | None = None,
) -> list[str]:
    """Returns the flags that can change a verdict. A `seed` of None was never given, so the team's default holds."""
    words = [] if options.guards else ["--no-guards"]
    words += ["--time"] if options.time else []
    if seed is not None:
        words += _option("--seed", str(seed))
    for module in options.imports:
        words += _option(module.flag, module.given)
    values_of: dict[str, Sequence[object]] = {
        "--standard": list(map(_as_flag, options.choices.standard)),
        "--require-standard": list(map(_as_flag, options.choices.required)),
        "--default-standard": [options.choices.default],
        "--standards": standard_folders,
        "--plan": [options.choices.plan],
        "--chip": [options.choices.chip],
        "--mode": [options.choices.mode],
        "--goldens": options.choices.goldens,
        "--map": [f"{namespace}={module}" for namespace, module in options.choices.mapped],
        "--deny": sorted(options.deny),
        "--allow": sorted(options.choices.allow),
        "--baseline": [baseline],
        "--golden-device": [None if options.golden_device == "auto" else options.golden_device],
        "--threads": [settings.threads],
        "--timeout": [f"{settings.timeout:g}" if settings.timeout != DEFAULT_TIMEOUT else None],
    }
    for flag, values in values_of.items():
        for value in values:
            if value is not None:
                words += _option(flag, str(value))
    return words


def timeout_in(flags: Sequence[str]) -> Sequence[str]:
    """Returns the value of `--timeout` among a run's flags, in a list that is empty for the default."""
    return [value for flag, value in itertools.pairwise(flags) if flag == "--timeout"]


def rerun_command(
    case: Case, record: CaseRecord, environment: Environment, flags: Sequence[str], dump: Path | None = None
) -> list[str]:
    """Returns the command for one case. `environment` is the run's, and `dump` holds the inputs that it ran on."""
    path = str(dump or case.template.file)
    # Such a path would be taken for a flag, a bundled set or a command.
    is_misread = path.startswith(("-", "@")) or "." not in path
    if is_misread and not aten.is_named(path):
        path = f"./{path}"
    target = ["replay", path] if dump else [path, *_option("--id", case.id)]
    # A native operator may reach a device by itself, in a run whose tensors are on the host.
    device = "cpu" if environment["device"] == "cpu" else record["device"]
    return ["runner", *target, "--device", device, *flags]


def _option(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _as_flag(selection: Any) -> str:
    """Spells a choice of standards from Python as the command line does."""
    if isinstance(selection, str | os.PathLike):
        return str(os.fspath(selection))
    return json.dumps(selection, default=os.fspath)
