"""runner.run: a run from Python."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from runner.devices.names import parse_devices
from runner.engine.task import EngineOptions
from runner.imports import find_import
from runner.judge.case import Record
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import load
from runner.results.jsonl import key_of
from runner.schedule.executor import DEFAULT_TIMEOUT, ExecutorSettings
from runner.schedule.run import Run, RunRequest, executing
from runner.spec.select import select

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def _texts(given: Paths) -> list[str]:
    return [os.fspath(item) for item in ([given] if isinstance(given, str | os.PathLike) else given)]


def run(
    paths: Paths,
    *,
    device: str | None = None,
    standard: Any = None,
    require_standard: Any = None,
    standards: Paths = (),
    imports: Paths = (),
    keyword: str | None = None,
    tags: Sequence[str] = (),
    seed: int = 0,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    in_process: bool = False,
    results: str | os.PathLike[str] | None = None,
    dump: str | os.PathLike[str] | None = None,
) -> list[Record]:
    """Run files, folders or globs, and give a record for each case, in the files' order. The rest is as the flags."""
    modules = tuple(map(find_import, _texts(imports)))
    selections = [() if selection is None else (selection,) for selection in (standard, require_standard)]
    choices = LoadOptions(frozenset(one.root for one in modules), selections[0], selections[1], seed)
    with executing(ExecutorSettings(parse_devices(device), jobs, None, timeout, in_process)) as executor:
        suite = load(_texts(paths), Catalogue(_texts(standards)), choices).cases
        cases = select(suite, [keyword] if keyword else [], _texts(tags), [])
        options = EngineOptions(choices, modules, dump=Path(dump) if dump else None)
        flags = [f"--seed={seed}", *(f"--import={one.given}" for one in modules)]
        request = RunRequest(suite, cases, options, flags, results=Path(results) if results else None)
        records = {key_of(record): record for record in Run(executor, request)}
    return [records[case.key] for case in cases]
