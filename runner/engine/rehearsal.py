"""A case without its op: the inputs are drawn and the golden is run, with no device."""

from collections.abc import Mapping
from dataclasses import dataclass

from runner.engine.expected import Expectation, Expectations
from runner.engine.inputs import Inputs
from runner.engine.outputs import extra_slots, is_ignored, result_slots
from runner.tensors.array import Array


@dataclass(frozen=True)
class Rehearsal:
    expectations: Expectations
    expected: list[Expectation]  # of all that is not ignored
    count: int  # of the op's results


def rehearse(inputs: Inputs, got: Mapping[str, Array | None] | None = None) -> Rehearsal:
    """`got` stands in for the op's results. Raises Stop, which names the step and its line."""
    expectations = Expectations(inputs, {} if got is None else got)
    extras = extra_slots(inputs)
    results = result_slots(inputs, expectations.golden.count)
    mutated = expectations.placed_after([slot for slot in extras if not slot.is_gradient], len(results))
    expected = [expectations.of(slot) for slot in (*results, *mutated) if not is_ignored(slot, inputs)]
    if inputs.case.template.grad:
        expectations.differentiate([one for one in expected if not one.slot.source])
        expected += [expectations.of(slot) for slot in extras if slot.is_gradient and not is_ignored(slot, inputs)]
    return Rehearsal(expectations, expected, len(results))
