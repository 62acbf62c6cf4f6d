"""Judges dumped outputs again, under today's standards. This needs neither a device nor torch."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from runner.dtypes import dtype_named
from runner.dumps.format import Dump, StoredEvidence
from runner.dumps.lookup import load_options_for, stored_case
from runner.errors import BadInput, CaseStopped
from runner.expr.evaluate import evaluate_plain, is_plain
from runner.expr.parse import Expression
from runner.judge import doubts
from runner.judge.case import conclude, judge_outputs
from runner.load.export import standalone
from runner.load.options import LoadOptions
from runner.load.outputs import output_tables
from runner.load.standards import Catalogue
from runner.load.suite import load
from runner.load.yaml_io import parse_documents, write_document
from runner.measure.comparison import Comparison, OutputComparison
from runner.results.build import run_header
from runner.results.types import CaseRecord, Finding, RunHeader
from runner.results.verdict import MismatchLimits
from runner.spec.case import Case, Output

# A run's facts rest on these keys. An output's `standard`, `reduction` and `judge_as` only say how to judge them.
_BEHIND_THE_FACTS = (
    *("op", "program", "golden", "golden_dtype", "baseline", "switches", "grad", "mutates", "inputs", "let"),
    *("assert", "follows", "invariant", "raises", "repeat", "guards", "compile"),
)
_BEHIND_AN_OUTPUT = ("expect", "actual", "valid", "ignore", "dtype", "shape")


class Rejudge:
    """Judges dumps. `notes` says where a dump's own standards had to be used."""

    def __init__(
        self, folders: Sequence[str], given: LoadOptions, listing: MismatchLimits, deny: Collection[str] = ()
    ) -> None:
        self.deny = deny
        self.folders, self.given, self.listing = folders, given, listing
        self.notes: list[str] = []
        self._files: dict[tuple[str, LoadOptions], dict[str, Case]] = {}
        self._standards: dict[str, dict[str, Any]] = {}

    def judge(self, dump: Dump) -> CaseRecord:
        """Returns today's record. What only the run could find stands as it was: guards, assertions and warnings."""
        comparisons = dump.comparisons()
        if not comparisons:
            return dump.record
        edited = self._todays_case(dump)
        case = edited or stored_case(dump, self.folders, self.given, self.notes)
        self._standards |= case.template.standards_by_digest
        to_judge = [_output(case, *pair, dump) for pair in comparisons.items()]
        for output in to_judge:
            needy = [standard.name for standard in output.standards if standard.reads_noise]
            if needy and isinstance(output.comparison, Comparison) and not output.comparison.evidence.arithmetics:
                raise BadInput(
                    f"{dump.path}: this dump holds no noise, which {needy[0]} needs; `runner replay` works it out"
                )
        outputs, warnings = judge_outputs(to_judge, self.listing)
        kept = [warning for warning in dump.record["warnings"] if warning["code"] not in doubts.CODES]
        findings = [Finding(*pair) for pair in dump.manifest["findings"]]
        if edited and (changed := _changes(dump, edited)):
            said = f"the case's `{changed[0]}` has changed since the dump was made, so only a new run can judge it"
            findings, outputs = [Finding("error", said)], []
        today = conclude(
            case,
            dump.manifest["environment"],
            findings,
            {"outputs": outputs, "warnings": kept + warnings},
            deny=self.deny,
        )
        then = dump.record.copy()
        then.pop("excused", None)
        today["inputs"] = then.get("inputs") or today["inputs"]
        return {**then, **today, "file": dump.key[0], "dump": str(dump.path)}

    def header(self, dumps: Sequence[Dump]) -> RunHeader:
        environment = dumps[0].manifest["environment"] | {"seed": dumps[0].manifest["seed"]}
        return run_header(environment, {"planned": len(dumps), "standards": self._standards})

    def _todays_case(self, dump: Dump) -> Case | None:
        """Loads the case from its file, if that is still here, since a tolerance may have been edited in it."""
        (file, case_id), choices = dump.key, load_options_for(dump, self.given)
        if (file, choices) not in self._files and os.path.isfile(file):
            self._files[file, choices] = {
                case.id: case for case in load([file], Catalogue(self.folders), choices).cases
            }
        return self._files.get((file, choices), {}).get(case_id)


def _changes(dump: Dump, case: Case) -> list[str]:
    """Returns the keys in which today's case differs from the dump's, among those that its facts rest on."""

    def facts(text: str) -> dict[str, Any]:
        data = parse_documents(text, dump.path, str(dump.path), [])[0].data
        inputs = data.get("inputs", {}).values()
        for spec in (spec for spec in inputs if isinstance(spec, dict)):
            spec.pop("file", None)  # The file's path depends on the current folder.
        outputs = {
            (name, key): table[key]
            for name, table in output_tables(data).items()
            for key in _BEHIND_AN_OUTPUT
            if key in table
        }
        return {key: data.get(key) for key in _BEHIND_THE_FACTS} | {"outputs": outputs}

    then, now = facts(dump.manifest["case"]), facts(write_document(standalone(case)))
    return [key for key in then if then[key] != now[key]]


def _output(case: Case, label: str, comparison: Comparison | CaseStopped, dump: Dump) -> OutputComparison:
    name = label.partition("[")[0]
    if isinstance(comparison, CaseStopped):
        return OutputComparison(label, case.template.standards_of(name, True), comparison)
    standards = case.template.standards_of(
        name, comparison.dtype.inexact or comparison.judge_as.inexact, comparison.dtype
    )
    if isinstance(evidence := comparison.evidence, StoredEvidence) and "is_meant" not in evidence.entry:
        # This is all that such a dump tells.
        specs, drawn = case.template.inputs, (dump.record.get("inputs") or {}).values()
        states = any(spec.special or spec.file or (spec.values and not spec.draw) for spec in specs)
        evidence.known["is_meant"] = states or any(0 in described.get("shape", ()) for described in drawn)
    return OutputComparison(label, standards, _as_stated(comparison, case, name))


def _as_stated(comparison: Comparison, case: Case, name: str) -> Comparison:
    """Applies the case's `reduction` and `judge_as`, where they can be told without its inputs."""

    def stated(expression: Expression | None, default: Any, stored: Any) -> Any:
        if expression is None:
            return default
        return evaluate_plain(expression, case.values) if is_plain(expression, case.values) else stored

    output = next((output for output in case.template.outputs if output.name == name), Output(name))
    k = max(stated(case.template.reduction_of(output), 1, comparison.k), 1)
    judge_as = dtype_named(stated(output.judge_as, comparison.dtype, comparison.judge_as))
    evidence = comparison.evidence
    assert isinstance(evidence, StoredEvidence)
    if judge_as is not comparison.judge_as:
        evidence.stale = (
            f"the dump's noise and baseline are for {comparison.judge_as}, not {judge_as}; run the case again"
        )
    return replace(comparison, k=k, judge_as=judge_as)
