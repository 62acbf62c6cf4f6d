"""Shapes and strides."""

import math

Shape = tuple[int, ...]
FAR = 2**31  # the first offset that a 32-bit integer cannot hold


def contiguous_strides(shape: Shape) -> Shape:
    return tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))
