"""A large normal draw in one compiled pass, on several threads. It gives the very values of `Draws.blocks`."""

import ctypes
import importlib.util
import itertools
import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from runner import machine
from runner.measure import numba_backend
from runner.tensors.draws import BLOCK, CELLS, FINE, Draws, cell_starts
from runner.tensors.formats import Numbers
from runner.tensors.torch_bridge import torch

MIN_ELEMENTS = 1 << 22  # below this, the seconds that compiling takes are seldom won back
_PIECE = 4 * BLOCK  # stays in the cache
_RUN = 256  # values that are searched for tails together

# Makes `blocks` blocks, or with `makes` 0 only steps the generator past them. The generator is NumPy's SFC64.
_SOURCE = f"""
def kernel(addresses, makes, blocks, _):
    state, words = pointer(addresses[0], np.uint64), pointer(addresses[1], np.uint64)
    starts, tails = pointer(addresses[2], np.float32), pointer(addresses[4], np.int64)
    a, b, c, counter = state[0], state[1], state[2], state[3]
    found = 0
    for block in range(blocks):
        for i in range({BLOCK // 2}):
            word = a + b + counter
            counter += np.uint64(1)
            a, b = b ^ (b >> np.uint64(11)), c + (c << np.uint64(3))
            c = ((c << np.uint64(24)) | (c >> np.uint64(40))) + word
            words[i] = word
        for run in range({BLOCK // _RUN} * makes):
            cells = pointer(addresses[1] + 2 * run * {_RUN}, np.uint16)
            steps = pointer(addresses[1] + 2 * (run * {_RUN} + {BLOCK}), np.uint16)
            values = pointer(addresses[3] + 4 * (run * {_RUN} + block * {BLOCK}), np.float32)
            for i in range({_RUN}):
                values[i] = starts[cells[i]]
            in_tail = False
            for i in range({_RUN}):
                values[i] += np.float32(steps[i]) * np.float32({float(FINE)!r})
                in_tail |= values[i] != values[i]
            for i in range({_RUN} * in_tail):
                if values[i] != values[i]:
                    found += 1
                    place = run * {_RUN} + block * {BLOCK} + i
                    tails[found] = place << 32 | np.int64(cells[i]) << 16 | np.int64(steps[i])
    tails[0] = found
    state[0], state[1], state[2], state[3] = a, b, c, counter
"""


def fill_normal(flat: torch.Tensor, draws: Draws, mean: float, std: float) -> int:
    """Fills the start of a tensor, moves the generator past it, and gives how many elements that was."""
    count = len(flat) // _PIECE * _PIECE
    kernel = count >= MIN_ELEMENTS and importlib.util.find_spec("numba") and numba_backend.load(_SOURCE)
    if not kernel:
        return 0
    generator = draws.random.bit_generator
    whole: Any = generator.state
    state = whole["state"]["state"]

    def fill(state: Numbers, start: int, stop: int, makes: bool = True) -> None:
        values, tails = np.empty(_PIECE, np.float32), np.empty(_PIECE + 1, np.int64)
        buffers = state, np.empty(BLOCK // 2, np.uint64), cell_starts(), values, tails
        addresses = (ctypes.c_int64 * len(buffers))(*(buffer.ctypes.data for buffer in buffers))
        if not makes:
            kernel.ctypes(addresses, 0, (stop - start) // BLOCK, 0)
        for first in range(start, stop * makes, _PIECE):
            kernel.ctypes(addresses, 1, _PIECE // BLOCK, 0)
            found = tails[1 : 1 + tails[0]]
            shares = ((found >> 16 & 0xFFFF) + ((found & 0xFFFF) + 0.5) / CELLS) / CELLS
            values[found >> 32] = list(map(statistics.NormalDist().inv_cdf, shares.tolist()))
            flat[first : first + _PIECE] = torch.from_numpy(values if (mean, std) == (0, 1) else values * std + mean)

    threads = machine.threads()
    cuts = [count // _PIECE * i // threads * _PIECE for i in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        begun = []
        for start, stop in itertools.pairwise(cuts):
            begun.append(pool.submit(fill, state.copy(), start, stop))
            fill(state, start, stop, makes=False)
        fill(state, cuts[-1], count)
        for future in begun:
            future.result()
    generator.state = whole
    return count
