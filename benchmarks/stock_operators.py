"""How often standards misjudge PyTorch's own operators, forward and backward, and faults planted in their results.

The operators' cases are those of `@aten`. A failure of a stock kernel is a false alarm, unless the kernel is shown
to be at fault without any standard: it gives NaN or Inf where the answer is well in range, or `@aten` has a proof.
"""

import argparse
import random
import re
import tempfile
import warnings
import zlib
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from runner.audit.faults import planted
from runner.devices.discovery import open_device
from runner.dtypes import DTYPES
from runner.engine.calls import Calls
from runner.engine.pipeline import CaseRun
from runner.errors import CaseStopped
from runner.judge.judge import judge
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import load
from runner.opinfo.cases import write_cases
from runner.opinfo.rules import read_rules, treatment_of
from runner.reference.inputs import Inputs
from runner.tensors.torch_private import operator_infos

PARTS = ("tuning", "held-out", "modules")  # the operators are split in two by a hash of their names
DIRECTIONS = ("forward", "backward")
FLOATS = ("fp32", "bf16", "fp16")
GROSS = ("zeros", "one NaN", "last columns")  # These put other values in the place of right ones.
RULES = read_rules()


def operator_calls(part, pattern, seed):
    """Each operator's name, a dtype, a direction, and what makes the inputs. Seed 0 takes the largest sample."""
    for info in operator_infos():
        name = info.full_name
        if PARTS[zlib.crc32(info.name.encode()) % 2] != part or not re.search(pattern, name):
            continue
        with tempfile.TemporaryDirectory() as folder:
            write_cases(info, RULES, Path(folder), seed)
            cases = [one for one in load([folder], Catalogue(), LoadOptions()).cases if not one.template.skips]
            for dtype in FLOATS:
                for direction in DIRECTIONS:
                    alike = [
                        one for one in cases if one.values["dtype"] is DTYPES[dtype] and direction in one.template.tags
                    ]
                    if alike:
                        case = random.Random(f"{name} {seed}").choice(alike) if seed else alike[0]
                        yield name, dtype, direction, partial(Inputs, case, seed)


def module_calls(pattern, seed):
    from stock_modules import MODULES, module_inputs

    for name in filter(re.compile(pattern).search, MODULES):
        for dtype in FLOATS:
            for direction in DIRECTIONS:
                yield name, dtype, direction, partial(module_inputs, name, DTYPES[dtype], direction, seed)


def proven_fault(name, dtype, direction):
    """A module has the faults of the function of its name, as ConvTranspose1d has those of conv_transpose1d."""
    if padding := re.fullmatch(r"nn\.(Reflect|Replicat)ionPad\dd", name):
        name = "nn.functional.pad." + {"Reflect": "reflect", "Replicat": "replicate"}[padding[1]]
    elif module := re.fullmatch(r"nn\.([A-Z]\w+)", name):
        name = "nn.functional." + re.sub(r"(?<=[a-z])(?=[A-Z])", "_", module[1]).lower()
    return next((one.reason for one in treatment_of(name, RULES).faults_in(direction) if dtype in one.dtypes), None)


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


def float_results(make_inputs, direction, device):
    """The comparisons of one call's results, or of its gradients; none if it does not run in this dtype."""
    try:
        inputs = make_inputs()
        run = CaseRun(Calls(inputs, device, False, None, lambda phase: None, ()))
        run.run(None)
    except Exception:
        return []
    wanted = [one for one in run.comparisons if one.name.startswith("grad.") == (direction == "backward")]
    comparisons = [one.comparison for one in wanted if not isinstance(one.comparison, CaseStopped)]
    return [
        one for one in comparisons if one.dtype.inexact and one.actual.size and one.actual.shape == one.golden.shape
    ]


def is_not_finite(comparison):
    in_range = np.abs(comparison.golden.values()) < 0.9 * comparison.dtype.largest
    return (in_range & ~np.isfinite(comparison.actual.values())).any()


def verdicts(results, standard, known_fault, kinds):
    """What happened, and the details, for the stock kernel and then for each planted fault."""
    if wrong := [verdict for one in results if not (verdict := judge(one, standard, None))]:
        fault = "it gives NaN or Inf" if any(map(is_not_finite, results)) else known_fault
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
    parser.add_argument("--dtype", action="append", choices=FLOATS, help="default: all")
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
    find_calls = module_calls if options.part == "modules" else partial(operator_calls, options.part)
    for name, dtype, direction, make_inputs in find_calls(options.k, options.seed):
        results = float_results(make_inputs, direction, device) if dtype in (options.dtype or FLOATS) else []
        known_fault = proven_fault(name, dtype, direction) if device.kind == "cpu" else None
        for chosen, standard in standards.items() if results else ():
            names.add(name)
            for kind, details in verdicts(results, standard, known_fault, options.fault):
                counts[chosen][kind] += 1
                counts[chosen][f"gross {kind}"] += details in GROSS
                if options.verbose and kind not in ("sound", "caught"):
                    print(f"{chosen}: {kind}: {name} {dtype} {direction}: {details}")
    for chosen, count in counts.items():
        alarms, misses = rate(count["false alarm"], count["sound"]), rate(count["miss"], count["caught"])
        print(f"{chosen} on {len(names)}: {count['real fault']} real faults, false alarms {alarms}, misses {misses}")
        print(f"gross faults missed: {rate(count['gross miss'], count['gross caught'])}")


if __name__ == "__main__":
    main()
