"""How often standards misjudge PyTorch's own operators, forward and backward, and faults planted in their results.

A failure of a stock kernel is a false alarm, unless the kernel is shown to be at fault without any standard: it gives
NaN or Inf where the answer is well in range, or a probe in stock_faults.py shows its fault.
"""

import argparse
import re
import warnings
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from stock_faults import shown_fault
from stock_samples import DTYPES, PARTS, backward_of, subjects

from runner.audit.faults import planted
from runner.devices.base import CPU
from runner.devices.discovery import open_device
from runner.engine.calls import Calls
from runner.engine.functions import FunctionCase
from runner.engine.pipeline import CaseRun
from runner.errors import CaseStopped
from runner.judge.judge import judge
from runner.load.standards import Catalogue
from runner.reference.inputs import Inputs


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


def float_results(make_call, dtype, direction, seed, device):
    """The comparisons of one call; none if it does not run in this dtype, or not in float64."""
    try:
        function, args, kwargs = make_call(dtype, seed)
        function = function if direction == "forward" else backward_of(function, args, kwargs)
        call = FunctionCase(function, function, args, kwargs, {})
        inputs = Inputs(call.described()[0], seed, given=call.arguments.hosts(CPU))
        run = CaseRun(Calls(inputs, device, False, None, lambda phase: None, ()))
        run.run(None)
    except Exception:
        return []
    comparisons = [one.comparison for one in run.comparisons if not isinstance(one.comparison, CaseStopped)]
    return [
        one for one in comparisons if one.dtype.inexact and one.actual.size and one.actual.shape == one.golden.shape
    ]


def is_not_finite(comparison):
    in_range = np.abs(comparison.golden.values()) < 0.9 * comparison.dtype.largest
    return (in_range & ~np.isfinite(comparison.actual.values())).any()


def verdicts(results, standard, known_fault, kinds):
    """What happened, and the details, for the stock kernel and then for each planted fault."""
    if wrong := [verdict for one in results if not (verdict := judge(one, standard, None))]:
        fault = "it gives NaN or Inf" if any(map(is_not_finite, results)) else known_fault()
        yield ("real fault", fault) if fault else ("false alarm", f"{wrong[0].message[:110]} {wrong[0].no_noise}")
        return
    yield "sound", ""
    for fault, result in faults_in(results[0], kinds):
        faulty = replace(results[0], actual=result, evidence=results[0].evidence.for_another(result))
        yield "miss" if judge(faulty, standard, None).passed else "caught", fault


def rate(part, rest):
    return f"{part:,} of {part + rest:,} ({part / max(part + rest, 1):.2%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--device", default="cpu", help="or cuda:0")
    parser.add_argument("--standard", action="append", help="default: derived")
    parser.add_argument("--dtype", action="append", choices=DTYPES, help="default: fp32, bf16 and fp16")
    parser.add_argument("--seed", type=int, default=0, help="0 takes each largest sample, and others any, on new data")
    parser.add_argument("-k", default="", help="a regular expression for the names")
    parser.add_argument("--fault", action="append", help="default: every kind")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    torch.set_num_threads(1)
    device = open_device(options.device)
    standards = {name: Catalogue().choose(name) for name in options.standard or ["derived"]}
    counts, names = {name: Counter() for name in standards}, set()
    calls = [
        (name, make_call, dtype, direction)
        for name, make_call, has_gradients in subjects(options.part)
        if re.search(options.k, name)
        for dtype in options.dtype or ("fp32", "bf16", "fp16")
        for direction in ("forward", "backward")[: 1 + has_gradients]
    ]
    for name, make_call, dtype, direction in calls:
        results = float_results(make_call, DTYPES[dtype], direction, options.seed, device)
        known_fault = partial(shown_fault, name, direction, DTYPES[dtype])
        for chosen, standard in standards.items() if results else ():
            names.add(name)
            for kind, details in verdicts(results, standard, known_fault, options.fault):
                counts[chosen][kind] += 1
                if options.verbose and kind not in ("sound", "caught"):
                    print(f"{chosen}: {kind}: {name} {dtype} {direction}: {details}")
    for chosen, count in counts.items():
        alarms, misses = rate(count["false alarm"], count["sound"]), rate(count["miss"], count["caught"])
        print(f"{chosen} on {len(names)}: {count['real fault']} real faults, false alarms {alarms}, misses {misses}")


if __name__ == "__main__":
    main()
