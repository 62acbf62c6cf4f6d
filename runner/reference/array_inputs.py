"""Decides whether a golden sees the inputs `as: numpy` as arrays or as tensors.

The two libraries give some methods different meanings, such as `std` and `transpose`. A golden that runs on arrays
therefore keeps NumPy's meaning. It gets tensors if it needs them, or if they give the same values, since noise can be
followed only through tensors.
"""

import contextlib
import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from runner.errors import BadInput, CaseStopped
from runner.reference.inputs import Inputs
from runner.reference.outputs import flatten
from runner.spec.case import REFERENCE
from runner.tensors.coerce import as_array

if TYPE_CHECKING:
    from runner.reference.golden import Golden


def wants_tensors(inputs: Inputs, run: Callable[[Inputs], "Golden"]) -> bool:
    """Tries the golden in each form. Raises CaseStopped if it runs in neither."""
    if REFERENCE in inputs.constants or not inputs.has_arrays:  # A Python reference gets what its caller passed.
        return False
    template = inputs.case.template
    parts = [part for output in template.outputs for part in (output.expect, output.valid, output.actual) if part]
    parts += template.asserts

    def values_with(tensors: bool) -> list[Any]:
        """Gives the golden's steps with the mutated inputs, and then each other expression that can be evaluated."""
        trial = copy.copy(inputs)
        trial.arrays_as_tensors = tensors
        golden = run(trial)
        values: list[Any] = [[*golden.steps.values(), *map(golden.contents, template.mutates)]]
        for part in parts:
            with contextlib.suppress(CaseStopped):
                values.append(golden.evaluate("an expression", part))
        return values

    try:
        of_arrays = values_with(tensors=False)
    except CaseStopped as first:
        try:
            values_with(tensors=True)
        except CaseStopped as second:
            if type(second) is not CaseStopped or str(first) == str(second):
                raise
            raise CaseStopped(f"{first}; with tensors in place of arrays, {second}", place=first.place) from first
        return True
    if len(of_arrays) > len(parts) and any(step.may_leave_torch for step in template.expected_values):
        return False
    try:
        of_tensors = values_with(tensors=True)
    except CaseStopped:
        return False
    return len(of_tensors) > len(of_arrays) or _agree(flatten(of_arrays), flatten(of_tensors))


def _agree(first: list[Any], second: list[Any]) -> bool:
    """Returns whether the values differ by no more than float64's rounding."""
    try:
        pairs = [(as_array(left), as_array(right)) for left, right in zip(first, second, strict=True)]
    except (BadInput, ValueError):
        return False
    for left, right in pairs:
        if left.dtype is not right.dtype or left.shape != right.shape:
            return False
        ours, theirs = left.values(), right.values()
        if left.dtype.inexact:
            slack = 1e-12 * np.abs(ours[np.isfinite(ours)]).max(initial=0)
            if not np.allclose(ours, theirs, 0, slack, equal_nan=True):
                return False
        elif not np.array_equal(ours, theirs):
            return False
    return True
