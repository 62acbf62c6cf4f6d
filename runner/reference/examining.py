"""Records a case's golden, and sets each result beside that record to examine the shape of its error."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from runner.errors import CaseStopped
from runner.noise.adjoint import Linearised
from runner.noise.budget import Budget, Observed
from runner.noise.record import Unrecordable
from runner.noise.step_recorder import StepRecorder
from runner.reference import large_noise
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.inputs import Inputs
from runner.reference.outputs import OutputRef
from runner.reference.tracing import Trace, Watching
from runner.tensors.array import Array
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import working_in
from runner.tensors.torch_private import unwatched

_QUICK = 1 << 22  # If a golden's steps hold more elements than this, a part is examined where one can be had.
_MOST = 1 << 26  # Beyond this many there is no record, as it would take over 4 GiB.


class Examiner:
    """Makes the budgets of a case's results. One record serves all the outputs that share its arithmetic."""

    def __init__(self, expectations: ExpectedOutputs) -> None:
        self.expectations = expectations
        self._records: dict[Trace, tuple[Linearised, dict[OutputRef, int]] | None] = {}

    def budget(self, results: Sequence[tuple[Expected, Array, Array]], how: Trace, size: int) -> Budget | None:
        """Returns the budget of these results, each given with its noise, or of their first elements.

        `size` counts the elements in the golden's steps.
        """
        if how not in self._records:
            self._records[how] = self._recorded(how, size)
        if (found := self._records[how]) is None:
            return None
        linear, slots = found
        observed = [_observed(linear, slots[result[0].ref], *result) for result in results if result[0].ref in slots]
        observed = [result for result in observed if result.judged.any()]
        are_gradients = all(expected.ref.is_gradient for expected, *_ in results)
        saved = [slot for ref, slot in slots.items() if are_gradients and not ref.is_gradient]
        return Budget(linear, how.arithmetic, observed, saved) if observed else None

    def _recorded(self, how: Trace, size: int) -> tuple[Linearised, dict[OutputRef, int]] | None:
        """Records the golden.

        The record must give the golden's own values, as a part cut on the wrong axis would not. A part cannot give
        the gradient of a weight that all the parts share, so that is left out.
        """
        for inputs, share in self._parts(how, size):
            with contextlib.suppress(CaseStopped, Unrecordable), working_in(torch.float64):
                recorder = StepRecorder(how.arithmetic, _MOST)
                results = Watching(self.expectations, inputs, replace(how, working=torch.float64), recorder).results()
                with unwatched():
                    slots = {ref: recorder.slot_of(value) for ref, value in results.items() if _is_float(value)}
                linear = Linearised(recorder.record())
                goldens = {output.ref: output.golden for output in self.expectations.outputs}
                agreeing = {
                    ref: slot for ref, slot in slots.items() if _agrees(linear.values[slot], goldens[ref], share)
                }
                if all(ref.is_gradient for ref in slots.keys() - agreeing.keys()):
                    return linear, agreeing
        return None

    def _parts(self, how: Trace, size: int) -> Iterator[tuple[Inputs, float]]:
        template = self.expectations.template
        if size > (_MOST if template.grad or template.batch else _QUICK):
            yield from large_noise.heads(self.expectations, how)
        if size <= _MOST:
            yield self.expectations.inputs, 1.0


def _observed(linear: Linearised, slot: int, expected: Expected, actual: Array, noise: Array) -> Observed:
    golden, dtype = linear.flat([slot]), (expected.judge_as or expected.dtype).real
    values, deviations = (
        torch.from_numpy(np.array(array.read(0, len(golden)), np.float64)) for array in (actual, noise)
    )
    judged = values.isfinite() & (golden.abs() <= dtype.largest)
    if expected.valid:
        judged &= torch.from_numpy(np.array(expected.valid.read_codes(0, len(golden))))
    return Observed(expected.ref.name, slot, dtype, values, deviations, judged)


def _is_float(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype is torch.float64


def _agrees(values: torch.Tensor, golden: Array, share: float) -> bool:
    if values.numel() != round(share * golden.size):
        return False
    mine, theirs = (
        np.nan_to_num(side, posinf=0, neginf=0) for side in (values.reshape(-1).numpy(), golden.read(0, values.numel()))
    )
    return bool(np.abs(mine - theirs).max(initial=0) <= 1e-9 * np.abs(theirs).max(initial=0) + 1e-13)
