"""Finds what the inputs' own values say about the rounding that a long sum of them gathers."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from runner.tensors.array import Array
from runner.tensors.formats import Numbers
from runner.tensors.torch_bridge import tensors_in, torch
from runner.tensors.torch_private import DispatchMode, operator_name

_LONGEST_RUN = 1 << 16  # A sound kernel is not expected to add more equal terms than this one after another.
_SAMPLE = 1 << 20
_SCATTERING = re.compile("index_(add|put|reduce)|scatter|embedding_(bag|dense_backward)|bincount|::put")


class Scatters(DispatchMode):
    """Watches a golden for calls that add at an index. `most` is how many terms any of them sends to one place."""

    most = 1

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _SCATTERING.search(operator_name(func)):
            for index in tensors_in(args):
                if index.dtype in (torch.int32, torch.int64) and index.numel():
                    self.most = max(self.most, int(index.reshape(-1)[:_SAMPLE].unique(return_counts=True)[1].max()))
        return func(*args, **(kwargs or {}))


def drift_of(terms: float, inputs: Sequence[Array]) -> float:
    """Returns how far a float32 sum of this many input values strays, in roundings, or 0 if chance explains it.

    Rounding errors that cancel grow like the square root of the count. Those of equal or nearly equal terms do not
    cancel. So the values, their squares, products and multiples are added up one after another, to see.
    """
    length = min(math.ceil(terms), _LONGEST_RUN)
    if length < 32 or not inputs:
        return 0.0
    with np.errstate(all="ignore"):
        runs = [np.resize(np.abs(array.read(0, min(array.size, length))), length) for array in inputs]
        sums = [*runs, *(runs[0] * run for run in runs)]
        if (runs[0].astype(np.float32).view(np.uint32) & 0xFFF).any():  # Short values, such as ones, add up exactly.
            sums += [runs[0] / length, runs[0] * 0.7]
        drift = max(map(_drift, sums))
    return drift if drift > 0.75 * math.sqrt(length) else 0.0


def _drift(terms: Numbers) -> float:
    """Returns the largest relative error along the second half of a running sum, in float32 roundings."""
    narrow = terms.astype(np.float32)
    exact = np.cumsum(narrow, dtype=np.float64)
    errors = np.abs(np.cumsum(narrow, dtype=np.float32) - exact)[len(terms) // 2 :] / exact[-1]
    return float(np.nan_to_num(errors, posinf=0).max()) * 2**24
