"""Judges dumped outputs again, under today's standards. Needs neither a device nor torch."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from runner.dtypes import dtype_named
from runner.dumps.format import Dump
from runner.dumps.lookup import load_options_for, stored_case
from runner.errors import BadInput, CaseStopped
from runner.expr.evaluate import evaluate_plain, is_plain
from runner.expr.parse import Expression
from runner.judge import weak_pass
from runner.judge.case import conclude
from runner.judge.outputs import judge_outputs
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import load
from runner.measure.comparison import Comparison, OutputComparison
from runner.results.build import run_header
from runner.results.types import CaseRecord, Finding, RunHeader
from runner.results.verdict import MismatchLimits
from runner.spec.case import Case, Output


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
        """Today's record. What only the run could find stands as it was: guards, assertions and its warnings."""
        comparisons = dump.comparisons()
        if not comparisons:
            return dump.record
        case = self._todays_case(dump) or stored_case(dump, self.folders, self.given, self.notes)
        self._standards |= case.template.standards_by_digest
        to_judge = [_output(case, *pair) for pair in comparisons.items()]
        for output in to_judge:
            needy = [one.name for one in output.standards if one.reads_noise]
            if needy and isinstance(output.comparison, Comparison) and output.comparison.noise is None:
                raise BadInput(
                    f"{dump.path}: this dump holds no noise, which {needy[0]} needs; `runner replay` works it out"
                )
        outputs, warnings = judge_outputs(to_judge, self.listing)
        kept = [warning for warning in dump.record["warnings"] if warning["code"] not in weak_pass.CODES]
        findings = [Finding(*pair) for pair in dump.manifest["findings"]]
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
        """From its file, if that is still here: a tolerance may have been edited in the case itself."""
        (file, case_id), choices = dump.key, load_options_for(dump, self.given)
        if (file, choices) not in self._files and os.path.isfile(file):
            self._files[file, choices] = {
                case.id: case for case in load([file], Catalogue(self.folders), choices).cases
            }
        return self._files.get((file, choices), {}).get(case_id)


def _output(case: Case, label: str, comparison: Comparison | CaseStopped) -> OutputComparison:
    name = label.partition("[")[0]
    if isinstance(comparison, CaseStopped):
        return OutputComparison(label, case.template.standards_of(name, True), comparison)
    standards = case.template.standards_of(
        name, comparison.dtype.inexact or comparison.judge_as.inexact, comparison.dtype
    )
    return OutputComparison(label, standards, _as_stated(comparison, case, name))


def _as_stated(comparison: Comparison, case: Case, name: str) -> Comparison:
    """With the case's `reduction` and `judge_as`, where they can be told without its inputs."""

    def stated(expression: Expression | None, default: Any, stored: Any) -> Any:
        if expression is None:
            return default
        return evaluate_plain(expression, case.values) if is_plain(expression, case.values) else stored

    output = next((output for output in case.template.outputs if output.name == name), Output(name))
    k = stated(case.template.reduction_of(output), 1, comparison.k)
    return replace(
        comparison, k=max(k, 1), judge_as=dtype_named(stated(output.judge_as, comparison.dtype, comparison.judge_as))
    )
