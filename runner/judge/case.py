"""This module makes a case's record from its outputs' verdicts and its other findings."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from runner.errors import describe
from runner.judge.describe import describe_case
from runner.judge.doubts import OF_WEAK_DATA
from runner.judge.judge import MissingBaseline, ending, verdict_on
from runner.measure.comparison import OutputComparison
from runner.results.build import case_record
from runner.results.types import BAD, CaseDetails, CaseRecord, CaseWarning, Environment, Finding, OutputRecord, Phase
from runner.results.verdict import MismatchLimits, Verdict
from runner.results.warning_codes import WarningCode, refusal
from runner.spec.case import Case, SkipOrXfail
from runner.spec.conditions import applicable
from runner.tensors.host_tensor import HostTensor


def judge_outputs(
    outputs: Iterable[OutputComparison], limits: MismatchLimits | None
) -> tuple[list[OutputRecord], list[CaseWarning]]:
    """Returns each output's entry in the record, and the warnings of them all."""
    verdicts = {}
    for output in outputs:
        try:
            verdicts[output.name] = verdict_on(output, limits)
        except MissingBaseline as missing:
            verdicts[output.name] = Verdict(
                "error", str(missing), " + ".join(standard.name for standard in output.standards)
            )
    records = [verdict.as_record(name) for name, verdict in verdicts.items()]
    return records, [warning for verdict in verdicts.values() for warning in verdict.warnings]


def conclude(
    case: Case,
    environment: Environment,
    findings: Sequence[Finding],
    details: CaseDetails,
    tensors: Mapping[str, HostTensor] | None = None,
    deny: Collection[str] = (),
) -> CaseRecord:
    """Returns the record of a case that has ended. `tensors` are its inputs, if they were drawn."""
    template = case.template
    details = {**describe_case(case, tensors), "device": environment["device"], **details}
    if case.variant:
        _excuse_weak_data(case, details)
    xfails: Sequence[SkipOrXfail] = ()
    if details.get("phase", Phase.OP) == Phase.OP and not any(finding.status == "skip" for finding in findings):
        # An xfail is about the op alone.
        try:
            xfails = applicable(template.xfails, case, environment | {"taken_over": details.get("taken_over")})
        except Exception as error:
            findings = [*findings, Finding("error", f"the `when` of an xfail raised {describe(error)}")]
    outputs, warnings = details.get("outputs", ()), details.get("warnings", ())
    may_pass = bool(case.variant or template.sample_of)  # A known fault need not show on such data.
    end, excused = ending(outputs, findings, warnings, template.allow, deny, xfails, may_pass)
    if template.sample_of and end == Finding("error", refusal(warnings, template.allow)):
        said = next(warning["message"] for warning in warnings if refusal([warning], template.allow))
        end = Finding("skip", f"left out: {said}")
        details |= {"left_out": "unchecked", "warnings": []}
    if "error" not in (end.status, excused and excused.status):
        details.pop("missing", None)
    if excused:
        details["excused"] = f"{excused.status}: {excused.message}"
    if end.status == "skip" and any(skip.reason == end.message and skip.awaits_definition for skip in template.skips):
        details["no_golden"] = True
    if end.status == "skip" and (kind := "left-out" if "left_out" in details else "skip") in deny:
        end = Finding("error", f"--deny {kind} refuses this: {end.message}")
    if case.variant and end.status in BAD:
        end = Finding(end.status, f"{details['variant']}: {end.message}")
    return case_record(case.id, template.file, template.line, end.status, end.message, details)


def _excuse_weak_data(case: Case, details: CaseDetails) -> None:
    """Drops the warnings about a variant's weak data, and notes in the record what that data cost.

    A plan asks for its odd data, on which float32 may be a poor baseline too.
    """
    codes = OF_WEAK_DATA | {WarningCode.BASELINE_POOR} if case.template.baseline.kind == "fp32" else OF_WEAK_DATA
    codes |= {WarningCode.LITTLE_VALID, *([WarningCode.FEW_SAMPLES] if case.variant and case.variant.moved else [])}
    warnings = details.get("warnings", [])
    details["warnings"] = [warning for warning in warnings if warning["code"] not in codes]
    if refusal([warning for warning in warnings if warning["code"] in codes]):
        details["weak_data"] = True
