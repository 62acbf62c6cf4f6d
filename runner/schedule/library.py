"""runner.run: a run from Python."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from runner.devices.names import parse_request
from runner.engine.task import Options
from runner.imports import find_import
from runner.judge.case import Record
from runner.load.standards import Catalogue
from runner.load.suite import load
from runner.load.template import Choices
from runner.results.jsonl import key_of
from runner.schedule.executor import DEFAULT_TIMEOUT, Settings
from runner.schedule.run import Plan, Run, executing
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
    choices = Choices(frozenset(one.root for one in modules), selections[0], selections[1], seed)
    with executing(Settings(parse_request(device), jobs, None, timeout, in_process)) as executor:
        suite = load(_texts(paths), Catalogue(_texts(standards)), choices).cases
        cases = select(suite, [keyword] if keyword else [], _texts(tags), [])
        options = Options(choices, modules, dump=Path(dump) if dump else None)
        flags = [f"--seed={seed}", *(f"--import={one.given}" for one in modules)]
        plan = Plan(suite, cases, options, flags, results=Path(results) if results else None)
        records = {key_of(record): record for record in Run(executor, plan)}
    return [records[case.key] for case in cases]
