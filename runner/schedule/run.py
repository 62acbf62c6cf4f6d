"""A whole run: which cases are still to do, who executes them, and their records as they come."""

import contextlib
import datetime
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runner.engine.task import EngineOptions, Task
from runner.errors import BadInput
from runner.judge.case import Record
from runner.results.jsonl import BAD, VERSION, Results, ResultsWriter, key_of
from runner.schedule import resume
from runner.schedule.executor import Executor, ExecutorSettings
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
        from runner.schedule.pool import Pool

        executor = Pool(settings)
    with contextlib.closing(executor):
        yield executor


@dataclass(frozen=True)
class RunRequest:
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
    """Iterating gives each case's record once, after it has been stored: first those kept from an earlier run."""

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
        standards = dict(pair for template in templates for pair in template.definitions.items())
        self.header: Record = {
            "type": "run",
            "version": VERSION,
            "started": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
            "environment": self.environment,
            "flags": list(request.flags),
            "planned": len(self.cases),
            "total": len(chosen),
            "shard": request.shard and list(request.shard),
            "suite": resume.suite_digest(chosen, self.fingerprint),
            "standards": (earlier.header.get("standards", {}) if earlier else {}) | standards,
        }
        self._writer = None
        if request.results:
            others = len(kept) - self.resumed
            header = self.header | {name: self.header[name] + others for name in ("planned", "total")}
            valid = resume.still_valid(earlier, request.suite, self.fingerprint) if earlier else ()
            self._writer = ResultsWriter(
                request.results, header, (record for record in valid if key_of(record) in kept)
            )

    def __iter__(self) -> Iterator[Record]:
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
                    target = rerun_target(case, self.request.inputs.get(case.key))
                    record["rerun"] = rerun_command(target, record, self.request.flags)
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


def rerun_target(case: Case, dump: Path | None = None) -> list[str]:
    """The words that pick out one case."""
    path = str(dump or case.template.file)
    path = f"./{path}" if path.startswith(("-", "@")) or "." not in path else path
    return (
        ["replay", path] if dump else [path, *([f"--id={case.id}"] if case.id.startswith("-") else ["--id", case.id])]
    )


def rerun_command(target: Sequence[str], record: Record, flags: Sequence[str]) -> list[str]:
    return ["runner", *target, "--device", record["device"], *flags]
