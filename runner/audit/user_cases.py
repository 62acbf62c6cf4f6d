"""This module plants faults in a user's case's expected values and golden, to see which ones the case lets through."""

import contextlib
from collections.abc import Collection, Iterator

import numpy as np

from runner.audit.faults import planted
from runner.audit.mutants import Mutating
from runner.audit.reference import AuditReference, judged_mask
from runner.audit.types import CaseAudit
from runner.engine.checks.variants import is_screened, screen
from runner.errors import BadInput, CaseStopped, describe, origin
from runner.judge.judge import MissingBaseline, judge
from runner.reference.actual import dtype_of_actual
from runner.reference.expected import Expected
from runner.reference.golden import Golden
from runner.results.warning_codes import refusal
from runner.spec.case import Case
from runner.tensors.array import Array, of_values
from runner.tensors.coerce import as_array
from runner.tensors.formats import Numbers
from runner.tensors.torch_bridge import torch

_SHOWS_A_BIAS = 32  # Fewer misrounded values than this cannot tell truncation from a second rounding.


def audit_case(case: Case, seed: int) -> CaseAudit:
    """Audits one case.

    A plan's variant may have plain data on purpose, so it is only asked which mutants it exposes.
    """
    audit, is_variant = CaseAudit(), bool(case.variant and case.variant.group and not case.variant.salt)
    if is_variant and case.variant and (case.variant.changes_layout or case.variant.earlier is not None):
        return audit
    if case.template.raises is not None:
        audit.no_values = "it expects an error"
        return audit
    try:
        reference = AuditReference(case, seed)
        expected = [output for output in reference.expected.outputs if output.golden.size]
        audit.no_values = "" if expected else "its outputs are all empty or ignored"
        for expectation in [] if is_variant else expected:
            try:
                with np.errstate(all="ignore"):
                    _audit_output(reference, expectation, audit)
            except (CaseStopped, BadInput, MissingBaseline) as reason:
                audit.unaudited.append(f"{expectation.ref.name}: {reason}")
        if is_variant and is_screened(reference.inputs.case.variant):
            screen(reference.expected)
        audit.mutants = {} if audit.unaudited else exposed_mutants(reference)
    except CaseStopped as stop:
        audit.unaudited += [] if is_variant else [str(stop)]
    except Exception as error:
        audit.unaudited.append(f"auditing it raised {describe(error)} (at {origin(error)})")
    return audit


def exposed_mutants(reference: AuditReference, known: Collection[str] = ()) -> dict[str, bool]:
    """Says of each mutant of the golden that is not yet `known` whether its rounded results would fail the case."""
    inputs, expectations = reference.inputs, reference.expected

    def results(mode: Mutating) -> list[Numbers]:
        with mode:
            golden = Golden(inputs, {}, torch.float64)
        if expectations.upstreams:
            golden.backward(expectations.upstreams)
        return [as_array(golden.expected(output.ref)).values() for output in expectations.outputs]

    def fails(expectation: Expected, values: Numbers) -> bool:
        dtype = (
            dtype_of_actual(expectations, expectation, expectation.golden)
            if expectation.ref.output.actual
            else expectation.dtype
        )
        result = of_values(np.where(expectation.valid.codes, values, 0) if expectation.valid else values, dtype)
        is_right = np.array_equal(values, expectation.golden.values(), equal_nan=True)
        return (
            not is_right
            and judge(reference.on_a_device(expectation, result), expectation.standards, None).status == "fail"
        )

    listing, exposed = Mutating(inputs.float_dtype.real), {}
    results(listing)
    for name in (name for name in listing.names if name not in known):
        with contextlib.suppress(CaseStopped, BadInput, MissingBaseline), np.errstate(all="ignore"):
            # A mutant that cannot be computed or judged is left out.
            exposed[name] = any(map(fails, expectations.outputs, results(Mutating(listing.dtype, name))))
    return exposed


def _audit_output(reference: AuditReference, expectation: Expected, audit: CaseAudit) -> None:
    dtype = expectation.dtype
    if expectation.ref.output.actual:  # Faults are planted in what that expression would give.
        dtype = dtype_of_actual(reference.expected, expectation, expectation.golden)
    golden = expectation.golden.values()
    if expectation.valid:  # An undefined element need not fit the dtype.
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
    """Yields the faults that change the result.

    Zeros always count, because a case that expects nothing else cannot tell them from a right result.
    """
    judged, rounded = judged_mask(expectation, right.dtype), right.values()
    for fault, result in planted(golden, judged, right.dtype, expectation.judge_as or right.dtype):
        changed = judged & (result.values() != rounded)
        if fault.kind == "truncated":
            shows = len(np.unique(golden[changed][: 1 << 16])) >= _SHOWS_A_BIAS
        else:
            shows = fault.kind == "zeros" or bool(changed.any())
        if shows:
            yield fault.name, result
