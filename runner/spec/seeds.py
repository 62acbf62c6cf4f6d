"""Gives the seed of each random choice in a case, and chooses shapes."""

import hashlib
import math
import random
from collections.abc import Sequence


def seed_for(seed: int, data_id: str, name: str) -> int:
    """Returns one stream's seed.

    All randomness starts here, so order, filters, workers and devices cannot change it.
    """
    return int.from_bytes(hashlib.sha256(repr((seed, data_id, name)).encode()).digest()[:16], "big")


def draw_shape(source: random.Random, ranks: int | Sequence[int], elements: int | Sequence[int]) -> list[int]:
    """Draws a shape within these bounds. A single rank is that very rank, and a single count of elements is the most.

    The count is spread evenly over its orders of magnitude, and most sizes lie near a vector width's multiple.
    """
    low_rank, high_rank = _bounds("ranks", ranks, None, 32)
    least, most = _bounds("elements", elements, 1, 2**62)
    if most < 1 or (high_rank == 0 and least > 1):
        raise ValueError(f"any_shape: no shape of these ranks has from {least} to {most} elements")
    least = max(least, 1)
    low_rank = max(low_rank, int(least > 1))
    rank = low_rank + int(source.random() * (high_rank - low_rank + 1))
    for _ in range(100):
        count = least * (most / least) ** source.random()
        cuts = [0.0, *sorted(source.random() for _ in range(rank - 1)), 1.0]
        shape = [_near_a_width(source, count ** (cuts[i + 1] - cuts[i])) for i in range(rank)]
        if shape:  # The last axis, along which kernels vectorise, makes up for the rounding of the others.
            others = math.prod(shape[:-1])
            shape[-1] = min(max(shape[-1], -(-least // others)), most // others)
        if least <= math.prod(shape) <= most:
            return shape
    return [*[1] * (rank - 1), least]


def _bounds(what: str, given: int | Sequence[int], least: int | None, limit: int) -> tuple[int, int]:
    pair = [given if least is None else least, given] if isinstance(given, int) else given
    whole = isinstance(pair, list | tuple) and pair and all(type(bound) is int for bound in pair)
    if not whole or (len(pair) > 2 and list(pair) != list(range(pair[0], pair[0] + len(pair)))):
        raise ValueError(f"any_shape takes the {what} as a whole number or as [least, most], not {given!r}")
    if not 0 <= pair[0] <= pair[-1] <= limit:
        raise ValueError(f"any_shape takes {what} from 0 to {limit:,}, the least first, not {given!r}")
    return pair[0], pair[-1]


def _near_a_width(source: random.Random, size: float) -> int:
    if size < 6 or source.random() < 0.25:
        return max(round(size), 1)
    width = min(2 ** round(math.log2(size)), 256)
    return int(max(round(size / width), 1) * width + int(source.random() * 3) - 1)
