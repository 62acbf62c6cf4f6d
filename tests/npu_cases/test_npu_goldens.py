"""The goldens in the files against the loop kernels, both in float64, where no tolerance can hide a difference."""

import numpy as np
import pytest
from npu_suite import FILES, KERNELS, STANDARDS, on_cpu, one_thread  # noqa: F401

from runner.imports import find_import
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import load
from runner.reference.expected import expected_without_op
from runner.reference.inputs import Inputs
from runner.reference.outputs import flatten
from runner.tensors.coerce import as_array
from runner.tensors.host_tensor import each
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import HOST, widened, working_in

HARD = [name for name, path in FILES.items() if path.parent.name in ("attention", "matmul", "moe", "quant", "rotary")]


def loop_results(inputs):
    scope = {name: each(data, lambda datum: widened(datum.values, torch.float64)) for name, data in inputs.data.items()}
    scope |= inputs.constants | {"dtype": torch.float64}
    with working_in(torch.float64):
        for name, step in inputs.case.template.op:
            result = scope[name] = HOST.evaluate(step, scope)
    results = flatten(result)
    names = [output.name for output in inputs.case.template.results]
    names = names or (["out"] if len(results) == 1 else [f"out{i}" for i in range(len(results))])
    values = dict(zip(names, results, strict=True)) | {name: scope[name] for name in inputs.case.template.mutates}
    return {name: as_array(value) for name, value in values.items()}


@pytest.mark.parametrize("operator", HARD)
def test_golden_equals_the_loop_version(operator, write):
    find_import(str(KERNELS)).load()
    path = write("case.yaml", on_cpu(operator))
    cases = load([path], Catalogue([str(STANDARDS)]), LoadOptions(frozenset([KERNELS.stem]))).cases
    first_dtype = {case.template: case.values["dtype"] for case in reversed(cases)}
    compared = 0
    for case in (case for case in cases if case.values["dtype"] is first_dtype[case.template]):
        inputs = Inputs(case, seed=1)
        got = loop_results(inputs)
        expectations = expected_without_op(inputs, got)
        for expected in (one for one in expectations.outputs if not one.ref.is_gradient):
            transform = expected.ref.output.actual
            actual = as_array(expectations.golden.evaluate("", transform)) if transform else got[expected.ref.name]
            where = f"{expected.ref.name} in {case.id}"
            assert actual.shape == expected.golden.shape, where
            valid = expected.valid.codes if expected.valid else ...
            rounding = 0 if actual.dtype.inexact else 0.5  # a quantised output's golden is not rounded
            difference = np.abs(actual.values().astype(float) - expected.golden.values())[valid]
            assert difference.max() <= rounding + 1e-9, where
            compared += 1
    assert compared
