"""This module has the type of a shape, and works out strides."""

import functools
import math

Shape = tuple[int, ...]
FAR = 2**31  # This is the first offset that a 32-bit integer cannot hold.


@functools.lru_cache(maxsize=1024)
def contiguous_strides(shape: Shape) -> Shape:
    return tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))
