"""Works out from an earlier run's results what is still to do."""

import functools
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from runner.engine.task import EngineOptions
from runner.errors import BadInput
from runner.native.packages import packages_digest
from runner.results.types import BAD, CaseRecord, key_of
from runner.schedule.earlier import EarlierRun
from runner.schedule.watched import content_digest
from runner.spec.case import Case, Template
from runner.spec.native import calls_aclnn
from runner.spec.select import where_any

_AXES = ("matrix", "dtype", "where", "seeds")  # A case's id already tells its share of these.
_MUST_STAY = ("seed", "soc", "torch_version", "torch_npu_version", "cann_version")


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]


class Fingerprints:
    """Gives for each case a digest of whatever could change its verdict, except for the environment."""

    def __init__(self, options: EngineOptions, baseline: Path | None) -> None:
        self.imports = {module.given: module.digest() for module in options.imports}
        self.baseline = content_digest(baseline) if baseline else None
        self._run: list[Any] = [options.guards, self.baseline, list(self.imports.values())]
        self._run += [
            *sorted(options.deny),
            *(["time"] if options.time else []),
            *options.choices.mapped,
            *(chip.digest for chip in options.chips),
            *(f"allow {code}" for code in sorted(options.choices.allow)),
        ]
        self._known: dict[Template, tuple[str, str]] = {}
        self._packages = functools.cache(packages_digest)

    def __call__(self, case: Case) -> str:
        return self._of(case.template)[0]

    def definition(self, case: Case) -> str:
        """Returns a digest of the case's text, definitions and files, without its standards or what the run sets."""
        return self._of(case.template)[1]

    def _of(self, template: Template) -> tuple[str, str]:
        if template not in self._known:
            text = {key: value for key, value in template.data.items() if template.sequence or key not in _AXES}
            standards = [standard.digest for standard in template.all_standards]
            files = [content_digest(path) for path in template.files]
            packages = [self._packages()] if calls_aclnn(template.op) else []
            self._known[template] = _digest([self._run, text, standards, files + packages]), _digest([text, files])
        return self._known[template]


def suite_digest(cases: Sequence[Case], fingerprint: Callable[[Case], str]) -> str:
    """Returns a digest that is the same for the same cases in any order."""
    parts = (hashlib.blake2b(repr((case.key, fingerprint(case))).encode(), digest_size=8).digest() for case in cases)
    return f"{sum(int.from_bytes(part, 'big') for part in parts) % 2**64:016x}"


def not_passed(cases: Sequence[Case], earlier: EarlierRun) -> list[Case]:
    """Returns the cases that went wrong in the earlier run.

    A case with no record counts if that run was cut short, or if it may be a case that was renamed.
    """
    bad = {key_of(record): record["status"] in BAD for record in earlier}
    cut_short = len(bad) < earlier.header.get("planned", 0)
    gone = {key for key, is_bad in bad.items() if is_bad}.difference(case.key for case in cases)
    renamed = {file for file, _ in gone}
    return where_any(cases, lambda case: bad.get(case.key, cut_short or case.template.file in renamed))


def check_continuable(earlier: EarlierRun, environment: Mapping[str, Any], shard: Sequence[int] | None) -> None:
    def facts(place: Mapping[str, Any], part: Sequence[int] | None) -> dict[str, Any]:
        kind = str(place.get("device")).partition(":")[0]
        return {"device": kind, **{name: place.get(name) for name in _MUST_STAY}, "shard": part and list(part)}

    then, now = facts(earlier.header["environment"], earlier.header.get("shard")), facts(environment, shard)
    for name in then:
        if then[name] != now[name]:
            raise BadInput(
                f"{earlier.path}: that run had the {name} {then[name]}, and this one has {now[name]}, "
                "so it cannot be continued; give another --results file"
            )


def still_valid(
    earlier: EarlierRun, suite: Sequence[Case], fingerprint: Callable[[Case], str], stale: bool
) -> Iterator[CaseRecord]:
    """Yields the records of unchanged cases, and those of files that are no part of this run.

    If the results are `stale`, only the latter are given, and in such a way that no later run takes them as valid.
    """
    cases = {case.key: case for case in suite}
    files = {file for file, _ in cases}
    seen = set()
    for record in earlier:
        key = key_of(record)
        if stale:
            record.pop("fingerprint", None)
        if key not in seen and key in cases and record.get("fingerprint") == fingerprint(cases[key]):
            yield {**record, "line": cases[key].template.line}
        elif key not in seen and key[0] not in files:
            yield record
        seen.add(key)
