"""Plants generic faults in the expected values of a user's case, to see which its standards let through."""

from collections.abc import Iterator

import numpy as np

from runner.audit.faults import planted
from runner.audit.reference import Reference, judged_mask
from runner.audit.types import CaseAudit
from runner.errors import BadInput, CaseStopped, describe, origin
from runner.judge.judge import MissingBaseline
from runner.reference.actual import dtype_of_actual
from runner.reference.expected import Expected
from runner.results.warning_codes import refusal
from runner.spec.case import Case
from runner.tensors.array import Array, of_values
from runner.tensors.formats import Numbers

_SHOWS_A_BIAS = 32  # misrounded values; fewer cannot tell truncation from a second rounding


def audit_case(case: Case, seed: int) -> CaseAudit:
    audit = CaseAudit()
    if case.template.raises is not None:
        audit.no_values = "it expects an error"
        return audit
    try:
        reference = Reference(case, seed)
        expected = [one for one in reference.expected.outputs if one.golden.size]
        audit.no_values = "" if expected else "its outputs are all empty or ignored"
        for expectation in expected:
            try:
                with np.errstate(all="ignore"):
                    _audit_output(reference, expectation, audit)
            except (CaseStopped, BadInput, MissingBaseline) as reason:
                audit.unaudited.append(f"{expectation.ref.name}: {reason}")
    except CaseStopped as stop:
        audit.unaudited.append(str(stop))
    except Exception as error:
        audit.unaudited.append(f"auditing it raised {describe(error)} (at {origin(error)})")
    return audit


def _audit_output(reference: Reference, expectation: Expected, audit: CaseAudit) -> None:
    dtype = expectation.dtype
    if expectation.ref.output.actual:  # faults are planted in what that expression would give
        dtype = dtype_of_actual(reference.expected, expectation, expectation.golden)
    golden = expectation.golden.values()
    if expectation.valid:  # what is undefined need not fit the dtype
        golden = np.where(expectation.valid.codes, golden, 0)
    right = of_values(golden, dtype)
    control = reference.verdict_on_a_device(expectation, right)
    if not control.passed:
        raise CaseStopped(f"even the correctly rounded golden does not pass: {control.message}")
    if said := refusal(control.warnings, reference.inputs.case.template.allow):
        audit.refused.append(said)
    for fault, result in _faults(expectation, golden, right):
        verdict = reference.verdict_on_a_device(expectation, result)
        if verdict.status not in ("pass", "fail"):
            raise CaseStopped(verdict.message)
        if verdict.passed:
            audit.missed.append((expectation.ref.name, verdict.standard, fault))
        else:
            audit.caught += 1


def _faults(expectation: Expected, golden: Numbers, right: Array) -> Iterator[tuple[str, Array]]:
    """Those that change the result. Zeros always count: a case that expects nothing else cannot tell them apart."""
    judged, rounded = judged_mask(expectation, right.dtype), right.values()
    for fault, result in planted(golden, judged, right.dtype, expectation.judge_as or right.dtype):
        changed = judged & (result.values() != rounded)
        if fault.kind == "truncated":
            shows = len(np.unique(golden[changed][: 1 << 16])) >= _SHOWS_A_BIAS
        else:
            shows = fault.kind == "zeros" or bool(changed.any())
        if shows:
            yield fault.name, result
