"""Shapes and strides."""

import math

Shape = tuple[int, ...]


def contiguous_strides(shape: Shape) -> Shape:
    return tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))
