"""A case without its op: the inputs are drawn and the golden is run, with no device."""

from collections.abc import Mapping
from dataclasses import dataclass

from runner.engine.expected import Expected, ExpectedOutputs
from runner.engine.inputs import Inputs
from runner.engine.outputs import extra_refs, is_ignored, result_refs
from runner.tensors.array import Array


@dataclass(frozen=True)
class Rehearsal:
    expectations: ExpectedOutputs
    expected: list[Expected]  # of all that is not ignored
    count: int  # of the op's results


def rehearse(inputs: Inputs, got: Mapping[str, Array | None] | None = None) -> Rehearsal:
    """`got` stands in for the op's results. Raises CaseStopped, which names the step and its line."""
    expectations = ExpectedOutputs(inputs, {} if got is None else got)
    extras = extra_refs(inputs)
    results = result_refs(inputs, expectations.golden.count)
    mutated = expectations.placed_after([ref for ref in extras if not ref.is_gradient], len(results))
    expected = [expectations.of(ref) for ref in (*results, *mutated) if not is_ignored(ref, inputs)]
    if inputs.case.template.grad:
        expectations.differentiate([one for one in expected if not one.ref.source])
        expected += [expectations.of(ref) for ref in extras if ref.is_gradient and not is_ignored(ref, inputs)]
    return Rehearsal(expectations, expected, len(results))
