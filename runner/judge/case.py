"""A case's status, from its outputs' verdicts and its other findings, with `xfail` and `--deny` applied."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from runner.errors import describe
from runner.judge.describe import describe_case
from runner.results.build import case_record, overall
from runner.results.types import BAD, CaseDetails, CaseRecord, CaseWarning, Environment, Finding
from runner.spec.case import Case
from runner.spec.conditions import applicable
from runner.tensors.host_tensor import HostTensor

_OF_WEAK_DATA = ("golden-constant", "golden-nan", "all-overflow", "vacuous", "wide-allowance", "empty")


def conclude(
    case: Case,
    environment: Environment,
    findings: Sequence[Finding],
    details: CaseDetails,
    tensors: Mapping[str, HostTensor] | None = None,
    deny: Collection[str] = (),
) -> CaseRecord:
    """The record of a case that has ended. `tensors` are its inputs, if they were drawn."""
    ending = overall(details.get("outputs", ()), findings)
    details = {**describe_case(case, tensors), "device": environment["device"], **details}
    excusable = ending.status == "pass" or "xfail" not in deny
    if excusable and ending.status != "skip" and details.get("phase", "op") == "op":  # an xfail is about the op alone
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
    if case.variant and not case.variant.salt:  # extreme data on purpose; the plain case tells whether it is weak
        details["warnings"] = [one for one in details.get("warnings", []) if one["code"] not in _OF_WEAK_DATA]
    if case.variant and ending.status in BAD:
        ending = Finding(ending.status, f"{details['variant']}: {ending.message}")
    ending = with_denial(ending, details.get("warnings", ()), deny)
    return case_record(case.id, case.template.file, case.template.line, ending.status, ending.message, details)


def with_denial(ending: Finding, warnings: Iterable[CaseWarning], deny: Collection[str]) -> Finding:
    """An error in place of a pass that has a denied warning. `deny` holds codes, or `all`."""
    denied = [f"{one['message']} ({one['code']})" for one in warnings if one["code"] in deny or "all" in deny]
    if ending.status == "pass" and denied:
        return Finding("error", f"--deny refuses this pass: {'; '.join(dict.fromkeys(denied))}")
    return ending


def _with_xfail(case: Case, environment: Environment, ending: Finding) -> Finding:
    try:
        xfails = applicable(case.template.xfails, case, environment)
    except Exception as error:
        return Finding("error", f"the `when` of an xfail raised {describe(error)}")
    for xfail in xfails:
        if ending.status in xfail.statuses and re.search(xfail.matches, ending.message):
            return Finding("xfail", xfail.reason)
    if xfails and ending.status == "pass" and not case.variant:  # a known fault need not show on other data
        return Finding("xpass", f"this passes, but is marked xfail: {xfails[0].reason}")
    return ending
