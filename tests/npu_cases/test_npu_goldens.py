"""The definitions against the port's kernels, both in float64, where no tolerance can hide a difference."""

import numpy as np
import pytest
from npu_suite import FILES, one_thread, sample  # noqa: F401

from runner.reference.expected import expected_without_op
from runner.reference.inputs import Inputs
from runner.reference.outputs import flatten, result_refs
from runner.tensors.coerce import as_array
from runner.tensors.formats import round_to
from runner.tensors.host_tensor import each
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import HOST, for_torch, widened, working_in


def as_float64(datum):
    """With a note of its own dtype, for a kernel that rounds its numbers to that."""
    tensor = widened(datum.values, torch.float64)
    tensor.given_as = for_torch(datum.dtype)
    return tensor


def in_float64(inputs):
    """The op's results and overwritten inputs, by name."""
    template = inputs.case.template
    scope = {name: each(data, as_float64) for name, data in inputs.data.items()}
    scope |= inputs.constants | {"dtype": torch.float64}
    with working_in(torch.float64):
        for name, step in template.op:
            result = scope[name] = HOST.evaluate(step, scope)
    results = [] if result is None else flatten(result)
    names = [ref.name for ref in result_refs(inputs, len(results))]
    values = dict(zip(names, results, strict=True)) | {name: scope[name] for name in template.mutates}
    return {name: as_array(value) for name, value in values.items()}


@pytest.mark.parametrize("operator", FILES)
def test_a_definition_equals_its_kernel(operator):
    compared = 0
    for case in sample(operator):
        inputs = Inputs(case, seed=1)
        got = in_float64(inputs)
        expectations = expected_without_op(inputs, got)
        for expected in (one for one in expectations.outputs if not one.ref.is_gradient):
            transform = expected.ref.output.actual
            actual = as_array(expectations.golden.evaluate("", transform)) if transform else got[expected.ref.name]
            where = f"{expected.ref.name} in {case.id}"
            assert actual.shape == expected.golden.shape, where
            valid = np.broadcast_to(expected.valid.codes, actual.shape) if expected.valid else ...
            mine, theirs = actual.values()[valid], expected.golden.values()[valid]
            if actual.dtype.name == "int8":  # a value that lies on a half may round either way
                assert np.abs(mine.astype(int) - theirs).max() <= 1, where
                assert (mine != theirs).mean() < 0.005, where
            elif expected.dtype.bits == 8 and (expected.judge_as or expected.dtype).inexact:
                rounded = round_to(theirs, expected.judge_as or expected.dtype, saturate=True)
                assert (mine != rounded).mean() < 0.005, where
            else:
                np.testing.assert_allclose(mine, theirs, rtol=1e-9, atol=1e-9, err_msg=where)
            compared += 1
    assert compared
