"""A whole run: which cases are still to do, who executes them, and their records as they come."""

import contextlib
import datetime
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runner.engine.task import EngineOptions, Task
from runner.errors import BadInput
from runner.results.build import run_header
from runner.results.jsonl import Results, ResultsWriter
from runner.results.types import (
    BAD,
    CaseRecord,
    RunDetails,
    RunHeader,
    key_of,
)
from runner.schedule import resume
from runner.schedule.executor import Executor, ExecutorSettings
from runner.schedule.rerun import rerun_command
from runner.spec.case import Case
from runner.spec.select import shard, units, where_any


@contextlib.contextmanager
def executing(settings: ExecutorSettings) -> Iterator[Executor]:
    """Enter this before loading the cases, so that torch is imported meanwhile."""
    executor: Executor
    if settings.cluster and settings.in_process:
        raise BadInput("--cluster and --in-process say different things about where cases run; keep one")
    if settings.cluster:
        from runner.schedule.dask_cluster import Cluster

        executor = Cluster(settings)
    elif settings.in_process:
        from runner.schedule.in_process import InProcess

        executor = InProcess(settings)
    else:
        from runner.schedule.local import Local

        executor = Local(settings)
    with contextlib.closing(executor):
        yield executor


@dataclass(frozen=True)
class RunRequest:
    """The cases to run, and what to do with earlier and new results."""

    suite: Sequence[Case]  # all that the paths hold
    cases: Sequence[Case]  # those that the filters keep
    options: EngineOptions = field(default_factory=EngineOptions)
    flags: Sequence[str] = ()  # that a case needs in order to run again alone
    shard: tuple[int, int] | None = None
    results: Path | None = None
    resume: bool = False
    failed: Path | None = None
    baseline: Path | None = None
    inputs: dict[tuple[str, str], Path] = field(default_factory=dict)  # dumps to replay, by case


class Run:
    """A run in progress. Iterating gives each record once it is stored, starting with those kept from before."""

    def __init__(self, executor: Executor, request: RunRequest) -> None:
        self.executor, self.request = executor, request
        self.fingerprint = resume.fingerprinter(request.options, request.baseline)
        chosen = resume.not_passed(request.cases, Results(request.failed)) if request.failed else request.cases
        self.cases = shard(chosen, *request.shard) if request.shard else chosen
        self._baseline = self._baseline_finder()
        mends = bool(
            request.failed and request.results and request.results.exists() and request.results.samefile(request.failed)
        )
        earlier = resume.open_unless_new(request.results) if request.results and (request.resume or mends) else None
        self.environment = executor.start(request.options) | {"seed": request.options.seed}

        kept: set[tuple[str, str]] = set()
        if earlier:
            resume.check_continuable(earlier, self.environment, request.shard)
            waits_alike = earlier.header.get("flags", request.flags) == list(request.flags)
            records = resume.still_valid(earlier, request.suite, self.fingerprint)
            kept = {key_of(record) for record in records if waits_alike or record["status"] != "timeout"}
        self._todo = where_any(self.cases, lambda case: mends or case.key not in kept)
        kept -= {case.key for case in self._todo}
        self.resumed = len(self.cases) - len(self._todo)
        templates = dict.fromkeys(case.template for case in self.cases)
        standards = dict(pair for template in templates for pair in template.standards_by_digest.items())
        details: RunDetails = {
            "started": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
            "flags": list(request.flags),
            "planned": len(self.cases),
            "total": len(chosen),
            "shard": list(request.shard) if request.shard else None,
            "suite": resume.suite_digest(chosen, self.fingerprint),
            "standards": (earlier.header.get("standards", {}) if earlier else {}) | standards,
        }
        self.header = run_header(self.environment, details)
        self._writer = None
        if request.results:
            others = len(kept) - self.resumed
            header: RunHeader = {**self.header, "planned": len(self.cases) + others, "total": len(chosen) + others}
            valid = resume.still_valid(earlier, request.suite, self.fingerprint) if earlier else ()
            self._writer = ResultsWriter(
                request.results, header, (record for record in valid if key_of(record) in kept)
            )

    def __iter__(self) -> Iterator[CaseRecord]:
        try:
            if self.resumed and self.request.results:
                wanted = {case.key for case in self.cases}
                yield from (record for record in Results(self.request.results) if key_of(record) in wanted)
            cases = {case.key: case for case in self._todo}
            tasks = [[self._task(case) for case in unit] for unit in units(self._todo)]
            for record in self.executor.run(tasks):
                case = cases[key_of(record)]
                record["fingerprint"] = self.fingerprint(case)
                if record["status"] in BAD:
                    record["rerun"] = rerun_command(case, record, self.request.flags, self.request.inputs.get(case.key))
                if self._writer:
                    self._writer.add(record)
                yield record
        finally:
            if self._writer:
                self._writer.close()

    def _task(self, case: Case) -> Task:
        return Task(case, self.request.inputs.get(case.key), self._baseline(case))

    def _baseline_finder(self) -> Callable[[Case], Path | None]:
        if self.request.baseline is None:
            return lambda case: None
        from runner.dumps.lookup import baseline_finder

        return baseline_finder(self.request.baseline)
