"""How often standards misjudge PyTorch's own CPU operators, forward and backward, and faults planted in their results.

The operators and their inputs are PyTorch's OpInfo samples, which need `pip install expecttest`. A verdict against a
stock operator is counted as a false alarm even where the operator is really at fault, so read the list with --verbose.
"""

import argparse
import re
import warnings
import zlib
from collections import Counter
from dataclasses import replace

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_unflatten

from runner.audit.faults import planted
from runner.engine.functions import compare_functions
from runner.errors import CaseStopped
from runner.judge.judge import judge
from runner.load.standards import Catalogue
from runner.reference.outputs import flatten

DTYPES = {
    "fp32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "fp64": torch.float64,
    "c64": torch.complex64,
}
# Random, unwritten, sparse, or with more than one right answer (signs of vectors, pivots); or a cast by another name.
LEFT_OUT = re.compile(
    r"rand|dropout|empty|bernoulli|normal$|uniform|multinomial|cauchy|exponential|geometric|rrelu|fractional|sparse|jiterator"
    r"|svd$|eig$|eigh|eigvals$|lowrank|qr$|geqrf|ldl|lu$|lu_factor|lstsq|mode$|resize|as_strided|nextafter|histogram|hash"
    r"|^(half|float|double|bfloat16|chalf|cfloat|cdouble|to|item|view_as_complex|allclose|isclose|equal)$|attention_forward"
)


def backward_of(function, args, kwargs):
    """A function that gives the gradients of the float arguments, from upstream gradients that every dtype holds."""

    def gradients(*args, **kwargs):
        leaves, structure = tree_flatten((args, kwargs))
        first = next(
            i
            for i, leaf in enumerate(leaves)
            if torch.is_tensor(leaf) and (leaf.is_floating_point() or leaf.is_complex())
        )
        leaves[first] = leaves[first].detach().requires_grad_()
        args, kwargs = tree_unflatten(leaves, structure)
        results = [one for one in flatten(function(*args, **kwargs)) if getattr(one, "requires_grad", False)]
        upstreams = [((torch.arange(one.numel()) * 37 % 61 - 30) / 16).to(one.dtype).view(one.shape) for one in results]
        return torch.autograd.grad(results, leaves[first], upstreams)

    return gradients


def largest_sample(operator, dtype):
    torch.manual_seed(0)
    samples = [sample for sample, _ in zip(operator.sample_inputs("cpu", dtype), range(24), strict=False)]
    usable = [sample for sample in samples if "dtype" not in sample.kwargs]
    return max(
        usable, key=lambda sample: sum(leaf.numel() for leaf in tree_flatten(sample.input)[0] if torch.is_tensor(leaf))
    )


def faults_in(comparison, kinds):
    golden = comparison.golden.values()
    judged = np.abs(golden) <= comparison.dtype.largest
    right = comparison.actual.values()
    for fault, result in planted(golden, judged, comparison.dtype, comparison.dtype):
        changed = np.count_nonzero(
            judged & (result.values() != right) & (np.abs(result.values() - golden) > np.abs(right - golden))
        )
        if (not kinds or fault.name in kinds) and changed >= (32 if fault.name in ("truncation", "fewer bits") else 1):
            yield fault.name, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--standard", action="append", help="default: derived and calibrated")
    parser.add_argument("--dtype", action="append", choices=DTYPES, help="default: fp32, bf16 and fp16")
    parser.add_argument(
        "--half", choices=("tuning", "held-out"), help="the operators are split by a hash of their names"
    )
    parser.add_argument("-k", default="", help="a regular expression for the operators' names")
    parser.add_argument("--fault", action="append", help="default: every kind")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    standards = {name: Catalogue().choose(name) for name in options.standard or ("derived", "calibrated")}
    counts, operators = Counter(), set()
    for operator in op_db:
        half = ("tuning", "held-out")[zlib.crc32(operator.name.encode()) % 2]
        if (
            LEFT_OUT.search(operator.name)
            or options.half not in (None, half)
            or not re.search(options.k, operator.full_name)
        ):
            continue
        for dtype_name in options.dtype or ("fp32", "bf16", "fp16"):
            for direction in ("forward", "backward") if operator.supports_autograd else ("forward",):
                label = f"{operator.full_name} {dtype_name} {direction}"
                try:
                    sample = largest_sample(operator, DTYPES[dtype_name])
                    args = (sample.input, *sample.args)
                    function = operator.op if direction == "forward" else backward_of(operator.op, args, sample.kwargs)
                    outputs = compare_functions(function, function, args, sample.kwargs, ())
                except Exception:  # it does not run in this dtype, or not in float64
                    continue
                comparisons = [one.comparison for one in outputs if not isinstance(one.comparison, CaseStopped)]
                floats = [
                    one
                    for one in comparisons
                    if one.dtype.inexact and one.actual.size and one.actual.shape == one.golden.shape
                ]
                if not floats:
                    continue
                operators.add(operator.full_name)
                for name, standard in standards.items():
                    with np.errstate(all="ignore"):
                        wrong = [verdict for one in floats if not (verdict := judge(one, standard, None))]
                        counts[name, "sound"] += 1
                        counts[name, "false alarms"] += bool(wrong)
                        if wrong and options.verbose:
                            print(f"{name}: false alarm: {label}: {wrong[0].message[:110]} {wrong[0].no_noise}")
                        for fault, result in faults_in(floats[0], options.fault) if not wrong else ():
                            missed = judge(replace(floats[0], actual=result), standard, None).passed
                            counts[name, "faulty"] += 1
                            counts[name, "misses"] += missed
                            if missed and options.verbose:
                                print(f"{name}: miss: {label}: {fault}")
    print(f"{len(operators)} operators")
    for name in standards:
        rates = [
            f"{count:,}/{total:,} {part} ({count / max(total, 1):.2%})"
            for part, whole in (("false alarms", "sound"), ("misses", "faulty"))
            for count, total in [(counts[name, part], counts[name, whole])]
        ]
        print(f"{name}: {', '.join(rates)}")


if __name__ == "__main__":
    main()
