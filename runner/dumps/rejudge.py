"""Judges dumped outputs again, under today's standards. Needs neither a device nor torch."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from runner.dtypes import dtype_named
from runner.dumps.format import Dump
from runner.dumps.lookup import load_options_for, stored_case
from runner.errors import CaseStopped
from runner.expr.evaluate import evaluate_plain, is_plain
from runner.expr.parse import Expression
from runner.judge.case import Record, conclude
from runner.judge.outputs import judge_output
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import load
from runner.measure.comparison import Comparison, OutputComparison
from runner.results.jsonl import VERSION
from runner.results.verdict import MismatchLimits
from runner.spec.case import Case, Output


class Rejudge:
    def __init__(self, folders: Sequence[str], given: LoadOptions, listing: MismatchLimits) -> None:
        self.folders, self.given, self.listing = folders, given, listing
        self.notes: list[str] = []
        self._files: dict[tuple[str, LoadOptions], dict[str, Case]] = {}
        self._standards: Record = {}

    def judge(self, dump: Dump) -> Record:
        """Guards and assertions stand as they were found."""
        comparisons = dump.comparisons()
        if not comparisons:
            return dump.record
        case = self._todays_case(dump) or stored_case(dump, self.folders, self.given, self.notes)
        self._standards |= case.template.definitions
        warnings: list[tuple[str, str]] = []
        outputs = []
        for name, comparison in comparisons.items():
            inexact = isinstance(comparison, CaseStopped) or comparison.dtype.inexact or comparison.judge_as.inexact
            standards = case.template.standards_of(name.partition("[")[0], inexact)
            comparison = (
                comparison
                if isinstance(comparison, CaseStopped)
                else _as_stated(comparison, case, name.partition("[")[0])
            )
            outputs.append(judge_output(OutputComparison(name, standards, comparison), self.listing, warnings))
        findings = [(status, message) for status, message in dump.manifest["findings"]]
        said = [{"code": code, "message": text} for code, text in warnings]
        today = conclude(case, dump.manifest["environment"], findings, outputs=outputs, warnings=said)
        return dump.record | today | {"file": dump.key[0], "dump": str(dump.path)}

    def header(self, dumps: Sequence[Dump]) -> Record:
        environment = dumps[0].manifest["environment"] | {"seed": dumps[0].manifest["seed"]}
        return {
            "type": "run",
            "version": VERSION,
            "environment": environment,
            "planned": len(dumps),
            "standards": self._standards,
        }

    def _todays_case(self, dump: Dump) -> Case | None:
        """From its file, if that is still here: a tolerance may have been edited in the case itself."""
        (file, case_id), choices = dump.key, load_options_for(dump, self.given)
        if (file, choices) not in self._files and os.path.isfile(file):
            self._files[file, choices] = {
                case.id: case for case in load([file], Catalogue(self.folders), choices).cases
            }
        return self._files.get((file, choices), {}).get(case_id)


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
