"""Drives a whole run: finds the cases that are still to do, has them executed, and stores their records."""

import contextlib
import datetime
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.engine.task import EngineOptions, Task
from runner.errors import BadInput
from runner.results.build import run_header
from runner.results.jsonl import Results, ResultsWriter
from runner.results.types import CaseKey, CaseRecord, RunDetails, RunHeader, key_of
from runner.schedule import resume
from runner.schedule.earlier import EarlierRun, open_unless_new, start_folder
from runner.schedule.executor import Executor, ExecutorSettings
from runner.schedule.recheck import Recheck
from runner.schedule.rerun import rerun_command, timeout_in
from runner.schedule.watched import Watched
from runner.spec.case import Case
from runner.spec.select import shard, units, where_any
from runner.storage import refuse_foreign, sole_writer

_ROUND = 500  # Failures are re-checked after each round of this many units.


@contextlib.contextmanager
def executing(settings: ExecutorSettings) -> Iterator[Executor]:
    """Opens the executor. Enter this before loading the cases, so that torch is imported meanwhile."""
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


def baselines_in(dumps: Path | None) -> Callable[[Case], Path | None]:
    """Returns a function that finds the dump with a case's baseline, under --baseline."""
    if dumps is None:
        return lambda case: None
    from runner.dumps.lookup import baseline_finder

    return baseline_finder(dumps)


@dataclass(frozen=True)
class RunRequest:
    """Says which cases to run, and what to do with earlier and new results."""

    suite: Sequence[Case]  # These are all the cases that the paths hold.
    cases: Sequence[Case]  # These are the cases that the filters keep.
    options: EngineOptions = field(default_factory=EngineOptions)
    flags: Sequence[str] = ()  # A case needs these flags in order to run again alone.
    shard: tuple[int, int] | None = None
    results: Path | None = None
    resume: bool = False
    failed: Path | None = None
    baseline: Path | None = None
    inputs: dict[tuple[str, str], Path] = field(default_factory=dict)  # These are the dumps to replay, by case.
    watch: Sequence[Path] = ()  # A change in these files and folders makes earlier results stale.
    reports: Sequence[Path] = ()  # These will be written from the results, and so are never watched.
    plan: dict[str, Any] | None = None  # This goes into the header, if the run ends in a certificate.
    recheck: Mapping[str, Any] | None = None  # These are a plan's settings for running a failure again on new data.


class Run:
    """Holds a run in progress. Iterating gives each record once it is stored, starting with those kept from before."""

    def __init__(self, executor: Executor, request: RunRequest) -> None:
        self.executor, self.request = executor, request
        self.fingerprint = resume.Fingerprints(request.options, request.baseline)
        self.changed: str | None = None  # This watched file has changed, so no earlier record is kept.
        self._baseline = baselines_in(request.baseline)
        self._watched = Watched([request.results, *request.reports] if request.results else [])
        self._imported = {file for module in request.options.imports for file in module.files()}
        self._writer: ResultsWriter | None = None
        with contextlib.ExitStack() as stack:
            if request.results:
                refuse_foreign("results", request.results)
                stack.enter_context(sole_writer(request.results))
            self._start()
            self._exit = stack.pop_all()

    def _start(self) -> None:
        """Starts the executor, sorts out what is left to do, and writes the first lines of the results."""
        request, results = self.request, self.request.results
        chosen = request.cases
        if request.failed:
            chosen = resume.not_passed(chosen, EarlierRun(request.failed, request.suite))
        self.cases = shard(chosen, *request.shard) if request.shard else chosen
        mends = bool(request.failed and results and results.exists() and results.samefile(request.failed))
        earlier = open_unless_new(results, request.suite) if results and (request.resume or mends) else None
        self.environment = self.executor.start(request.options) | {"seed": request.options.seed}
        if results:
            self._watched.add(request.watch)
            self._watch_loaded()

        kept: set[CaseKey] = set()
        if earlier:
            resume.check_continuable(earlier, self.environment, request.shard)
            self.changed = self._watched.take_over(earlier.watched)
            waits_alike = timeout_in(earlier.header.get("flags") or ()) == timeout_in(request.flags)
            kept = {key_of(record) for record in self._valid(earlier) if waits_alike or record["status"] != "timeout"}
        self._todo = where_any(self.cases, lambda case: mends or case.key not in kept)
        kept -= {case.key for case in self._todo}
        self.resumed = len(self.cases) - len(self._todo)
        self.header = self._header(chosen, earlier)
        if results:
            others = len(kept) - self.resumed
            header: RunHeader = {**self.header, "planned": len(self.cases) + others, "total": len(chosen) + others}
            header["folder"] = start_folder(results)
            if self._watched.digests:
                header["watched"] = self._watched.digests
            records = (record for record in self._valid(earlier) if key_of(record) in kept) if earlier else ()
            self._writer = ResultsWriter(results, header, records, claimed=True)

    def _header(self, chosen: Sequence[Case], earlier: EarlierRun | None) -> RunHeader:
        templates = dict.fromkeys(case.template for case in self.cases)
        standards = dict(pair for template in templates for pair in template.standards_by_digest.items())
        details: RunDetails = {
            "started": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
            "flags": list(self.request.flags),
            "planned": len(self.cases),
            "total": len(chosen),
            "shard": list(self.request.shard) if self.request.shard else None,
            "suite": resume.suite_digest(chosen, self.fingerprint),
            "standards": ((earlier and earlier.header.get("standards")) or {}) | standards,
            "imports": {given: digest[:16] for given, digest in self.fingerprint.imports.items()},
        }
        for chip in self.request.options.chips:
            if chip.name == self.environment.get("chip"):
                details["chip"] = {"name": chip.name, "digest": chip.digest, **chip.definition}
        if self.fingerprint.baseline:
            details["baseline"] = self.fingerprint.baseline[:16]
        if self.request.plan:
            details["plan"] = self.request.plan
        return run_header(self.environment, details)

    def __iter__(self) -> Iterator[CaseRecord]:
        with self._exit:
            if self._writer:
                self._exit.callback(self._writer.close)
            if self.resumed and self.request.results:
                wanted = {case.key for case in self.cases}
                yield from (record for record in Results(self.request.results) if key_of(record) in wanted)
            for case, record in self._new_records():
                record["fingerprint"] = self.fingerprint(case)
                record["definition"] = self.fingerprint.definition(case)
                self._add_rerun(case, record)
                if self._writer:
                    loaded = self._watch_loaded()
                    self._writer.add({**record, "watched": loaded} if loaded else record)
                yield record

    def _new_records(self) -> Iterator[tuple[Case, CaseRecord]]:
        """Runs the cases. A failure that is due a re-check waits for it, so that no stored record is provisional."""
        request, cases = self.request, {case.key: case for case in self._todo}
        recheck = Recheck(request.recheck, self.executor, request.options.deny) if request.recheck else None
        tasks = [[self._task(case, recheck) for case in unit] for unit in units(self._todo)]
        size = _ROUND if recheck else max(len(tasks), 1)
        for start in range(0, len(tasks), size):
            held = []
            for record in self.executor.run(tasks[start : start + size]):
                case = cases[key_of(record)]
                if recheck and recheck.applies(case, record):
                    held.append((case, record))
                else:
                    yield case, record
            for case, record in sorted(held, key=lambda pair: pair[0].key):
                if recheck and recheck.applies(case, record):
                    recheck.settle(case, record)
                yield case, record

    def _valid(self, earlier: EarlierRun) -> Iterator[CaseRecord]:
        """Yields the earlier records that still hold, with rerun commands that work from the current folder."""
        cases = {case.key: case for case in self.request.suite}
        for record in resume.still_valid(earlier, self.request.suite, self.fingerprint, self.changed is not None):
            if key_of(record) in cases and record.get("device"):
                self._add_rerun(cases[key_of(record)], record)
            yield record

    def _add_rerun(self, case: Case, record: CaseRecord) -> None:
        dump = self.request.inputs.get(case.key)
        record["rerun"] = rerun_command(case, record, self.environment, self.request.flags, dump)

    def _watch_loaded(self) -> dict[str, str]:
        """Watches the code that the imports have newly loaded, less what each fingerprint covers already."""
        return self._watched.add(path for path in self.executor.newly_loaded() if path not in self._imported)

    def _task(self, case: Case, recheck: Recheck | None) -> Task:
        return Task(
            case,
            self.request.inputs.get(case.key),
            self._baseline(case),
            explained_by=recheck.rounding if recheck else None,
        )
