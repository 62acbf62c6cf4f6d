"""This back end makes one compiled, threaded pass over a large tensor.

Blocks with a mask, NaN or Inf go to the reference evaluator.
"""

import ctypes
import functools
import importlib.util
import itertools
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from runner import machine
from runner.dtypes import FP64
from runner.measure.backend import Partials, arrays_of, has_plain_formats
from runner.measure.comparison import Comparison
from runner.measure.numba_source import BLOCK, NEUTRALS, kernel_source
from runner.measure.program import Program, fold
from runner.tensors import formats
from runner.tensors.array import Array

if TYPE_CHECKING:
    from runner.measure.machine_code import Kernel

MIN_ELEMENTS = 1 << 23  # Below this, the seconds that compiling takes are seldom won back.


@functools.cache
def _kernel(source: str) -> "Kernel":
    from runner.measure.machine_code import Kernel  # This needs the extra `fast`.

    return Kernel(source)


def _compiled(source: str) -> Callable[..., object] | None:
    """Returns the kernel if it is ready. If it cannot be built, this warns, and NumPy does the work."""
    try:
        return _kernel(source).function()
    except Exception as error:
        warnings.warn(f"going on without a fused pass, which could not be built: {error}", stacklevel=2)
        return None


def _fits(program: Program, comparison: Comparison, arrays: dict[str, Array]) -> bool:
    if not has_plain_formats(program, comparison):
        return False
    return all(
        array.codes.flags.c_contiguous and array.codes.flags.aligned and array.codes.dtype.isnative and not array.packed
        for array in arrays.values()
    )


def run(program: Program, kinds: Sequence[str], scalars: Sequence[Any], comparison: Comparison) -> Partials | None:
    """Makes the pass, or returns None if the tensor is small, Numba is missing or the kernel is not to be had."""
    size = comparison.actual.size
    if size < MIN_ELEMENTS or importlib.util.find_spec("numba") is None:
        return None
    arrays = arrays_of(program, comparison)
    if not _fits(program, comparison, arrays):
        return None
    dtypes = {name: array.dtype for name, array in arrays.items()}
    kernel = _compiled(kernel_source(program, kinds, dtypes, comparison.dtype, comparison.judge_as))
    if kernel is None:
        return None

    blocks = -(-size // BLOCK)
    rows = np.zeros((blocks, 1 + 2 * len(kinds)))
    numbers = np.array([*scalars, *NEUTRALS.values()], np.float64)
    tables = [formats.table(dtype) if dtype.inexact and dtype.bits <= 8 else numbers for dtype in dtypes.values()]
    buffers = [rows, numbers, *(array.codes for array in arrays.values()), *tables]
    addresses = (ctypes.c_int64 * len(buffers))(*(buffer.ctypes.data for buffer in buffers))
    threads = min(machine.threads(), blocks)
    cuts = [blocks * i // threads for i in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda first, last: kernel(addresses, first, last, size), cuts, cuts[1:]))

    spans = np.minimum(np.arange(blocks + 1) * BLOCK, size)
    left = rows[:, 0] != 0
    for index, kind in enumerate(kinds):
        squares = rows[:, 1 + 2 * index]
        if kind == "rms":  # The squares may have left float64's range.
            left |= (squares > 1e290) | ((squares < 1e-290) & (comparison.dtype is FP64))
    sizes = valid = np.diff(spans)
    if comparison.valid is not None:
        valid = np.array([np.count_nonzero(comparison.valid.read_codes(*span)) for span in itertools.pairwise(spans)])
    whole = ~left & (valid == sizes)
    done = rows[whole]
    partials = [[(fold(kind, done[:, 1 + 2 * i]), int(done[:, 2 + 2 * i].sum()))] for i, kind in enumerate(kinds)]
    rest = [(int(spans[i]), int(spans[i + 1])) for i in np.flatnonzero(~whole & (valid > 0))]
    return Partials(partials, int(sizes[whole].sum()), rest)
