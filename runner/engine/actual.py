"""A result and what is expected of it, as a subject for the judge."""

import re
from collections.abc import Mapping

import numpy as np

from runner.dtypes import DType
from runner.engine.expected import Expectation, Expectations
from runner.judge.case import Stop
from runner.tensors.array import Array, as_array, find_carrier, reinterpret


def compared(
    expectations: Expectations, expectation: Expectation, got: Mapping[str, Array | None]
) -> tuple[Array, DType]:
    """What stands against the golden, and its format. Raises a `fail` if the result is not of the kind expected."""
    slot, dtype = expectation.slot, expectation.dtype
    raw = got[slot.name]
    if raw is None:
        raise Stop("the op gave None for it; if that is right, mark the output `ignore`", "fail")
    actual = _carried(raw, expectation)
    if actual is None:
        stated = slot.output.dtype is not None or slot.source
        advice = "" if stated else f"; if {raw.dtype} is right, say so under `outputs`"
        carrier = f", carried as {find_carrier(dtype)}" if dtype.torch is None else ""
        raise Stop(f"the dtype is {raw.dtype}, but should be {dtype}{carrier}{advice}", "fail")
    if slot.output.actual is None:
        return actual, dtype
    try:
        actual = as_array(expectations.golden.evaluate(f"`actual` of '{slot.name}'", slot.output.actual, got))
    except Stop as stop:
        if dtype.inexact or not re.search("out of (bounds|range)", str(stop)):
            raise
        raise Stop(f"an index that the op gave is out of range: {stop}", "fail") from None
    return actual, derived_dtype(expectations, expectation, actual)


def derived_dtype(expectations: Expectations, expectation: Expectation, actual: Array) -> DType:
    """The format in which the value of an output's `actual` is judged."""
    dtype = expectation.dtype
    if not actual.dtype.inexact:
        return expectation.judge_as or actual.dtype
    if expectation.judge_as or dtype.inexact:
        return expectation.judge_as or (dtype if actual.dtype.is_complex else dtype.real)
    whole = all((np.mod(side.values(), 1) == 0).all() for side in (actual, expectation.golden))
    return dtype if whole else expectations.inputs.float_dtype


def _carried(raw: Array, expectation: Expectation) -> Array | None:
    dtype, shape = expectation.dtype, expectation.golden.shape
    if dtype.bits == 4 and raw.dtype.name == "int32" and raw.shape:  # eight to a word
        raw = as_array(np.ascontiguousarray(raw.codes).view(np.uint8))
    actual = reinterpret(raw, dtype)
    if actual and dtype.bits == 4 and shape and shape[-1] % 2 and actual.shape[-1] == shape[-1] + 1:
        return Array(actual.codes[..., :-1], dtype)
    return actual
