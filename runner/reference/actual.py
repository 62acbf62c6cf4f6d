"""Prepares a result to stand against the golden: checks its dtype, and passes it through its output's `actual`."""

import re
from collections.abc import Mapping

import numpy as np

from runner.dtypes import DType
from runner.errors import CaseStopped
from runner.reference.expected import Expected, ExpectedOutputs
from runner.tensors.array import Array, find_carrier, reinterpret
from runner.tensors.coerce import as_array


def compared(
    expectations: ExpectedOutputs, expectation: Expected, got: Mapping[str, Array | None]
) -> tuple[Array, DType]:
    """Returns what stands against the golden, and its format. Raises a `fail` if the result is of the wrong kind."""
    ref, dtype = expectation.ref, expectation.dtype
    raw = got[ref.name]
    if raw is None:
        raise CaseStopped("the op gave None for it; if that is right, mark the output `ignore`", "fail")
    actual = _carried(raw, expectation)
    if actual is None:
        stated = (ref.output.dtype is not None and not ref.output.or_wider) or ref.source
        advice = "" if stated else f"; if {raw.dtype} is right, say so under `outputs`"
        carrier = f", carried as {find_carrier(dtype)}" if dtype.torch is None else ""
        raise CaseStopped(f"the dtype is {raw.dtype}, but should be {dtype}{carrier}{advice}", "fail")
    if ref.output.actual is None:
        return actual, dtype
    try:
        actual = as_array(expectations.golden.evaluate(f"`actual` of '{ref.name}'", ref.output.actual, got))
    except CaseStopped as stop:
        if dtype.inexact or not re.search("out of (bounds|range)", str(stop)):
            raise
        raise CaseStopped(f"an index that the op gave is out of range: {stop}", "fail") from None
    return actual, dtype_of_actual(expectations, expectation, actual)


def dtype_of_actual(expectations: ExpectedOutputs, expectation: Expected, actual: Array) -> DType:
    """Returns the format in which the value of an output's `actual` is judged."""
    dtype = expectation.dtype
    if not actual.dtype.inexact:
        return expectation.judge_as or actual.dtype
    if expectation.judge_as or dtype.inexact:
        return expectation.judge_as or (dtype if actual.dtype.is_complex else dtype.real)
    whole = all((np.mod(side.values(), 1) == 0).all() for side in (actual, expectation.golden))
    return dtype if whole else expectations.inputs.float_dtype


def _carried(raw: Array, expectation: Expected) -> Array | None:
    dtype, shape = expectation.dtype, expectation.golden.shape
    if dtype.bits == 4 and raw.dtype.name == "int32" and raw.shape:  # A word holds eight codes.
        raw = as_array(np.ascontiguousarray(raw.codes).view(np.uint8))
    actual = reinterpret(raw, dtype)
    if actual and dtype.bits == 4 and shape and shape[-1] % 2 and actual.shape[-1] == shape[-1] + 1:
        return Array(actual.codes[..., :-1], dtype)
    return actual
