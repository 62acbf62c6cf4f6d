"""A case's status, from its outputs' verdicts and its other findings, with `xfail` applied."""

from collections.abc import Mapping, Sequence

from runner.errors import describe
from runner.judge.describe import describe_case
from runner.results.build import case_record, overall
from runner.results.types import CaseDetails, CaseRecord, Environment, Finding
from runner.spec.case import Case
from runner.spec.conditions import applicable
from runner.tensors.host_tensor import HostTensor


def conclude(
    case: Case,
    environment: Environment,
    findings: Sequence[Finding],
    details: CaseDetails,
    tensors: Mapping[str, HostTensor] | None = None,
) -> CaseRecord:
    """The record of a case that has ended. `tensors` are its inputs, if they were drawn."""
    ending = overall(details.get("outputs", ()), findings)
    details = {**describe_case(case, tensors), "device": environment["device"], **details}
    if ending.status != "skip" and details.get("phase", "op") == "op":  # an xfail is about the op alone
        expected = _with_xfail(case, environment, ending)
        unjudged = [finding.message for finding in findings if finding.status == "error"]
        if expected.status != "xfail":
            ending = expected
        elif ending.status == "fail" and details.get("outputs") and unjudged:  # a known fault excuses no other error
            ending = Finding("error", "; ".join(unjudged))
            expected = _with_xfail(case, environment, ending)
        if expected.status == "xfail":
            details["excused"] = f"{ending.status}: {ending.message}"
            ending = expected
    return case_record(case.id, case.template.file, case.template.line, ending.status, ending.message, details)


def _with_xfail(case: Case, environment: Environment, ending: Finding) -> Finding:
    try:
        xfails = applicable(case.template.xfails, case, environment)
    except Exception as error:
        return Finding("error", f"the `when` of an xfail raised {describe(error)}")
    for xfail in xfails:
        if ending.status in xfail.statuses:
            return Finding("xfail", xfail.reason)
    if xfails and ending.status == "pass":
        return Finding("xpass", f"this passes, but is marked xfail: {xfails[0].reason}")
    return ending
