import itertools

import torch


def wide(t):
    return t.to(torch.get_default_dtype())


def held(t, like):
    return wide(t.to(like.dtype))


def is_rounding():
    """Not in the float64 runs, which compare formulas."""
    return torch.get_default_dtype() != torch.float64


def to_integer(t, low=-128, high=127, dtype=torch.int8):
    return t.round().clamp(low, high).to(dtype)


def by_way_of_fp16(t):
    """A2 has no cast from float32 to int8, and some of its kernels round to fp16 first."""
    return to_integer(wide(t.half()) if is_rounding() else t)


def pack(t):
    words = sum((t[..., i::8].long() & 15) << 4 * i for i in range(8))
    return torch.where(words >= 2**31, words - 2**32, words).int()


def unpack(t):
    """The eights lie along the axis that is contiguous in memory."""
    if t.stride(-1) != 1:
        return unpack(t.mT).mT
    nibbles = torch.stack([t >> 4 * i & 15 for i in range(8)], -1).flatten(-2)
    return torch.where(nibbles > 7, nibbles - 16, nibbles)


def in_steps(t, largest=127):
    step = t.abs().max(-1).values / largest
    return to_integer(t / step.clamp(min=1e-30).unsqueeze(-1), -largest - 1, largest), step


def swish(t):
    return t * torch.sigmoid(t)


def from_pages(cache, pages, length):
    """[pages, slots, N, D] to one sequence's [S, N, D]."""
    slots = cache.shape[1]
    return torch.cat([cache[pages[start // slots]] for start in range(0, length, slots)])[:length]


def spans(groups, are_counts=False):
    """Each group's slice of the rows."""
    ends = itertools.accumulate(groups.tolist()) if are_counts else groups.tolist()
    return [slice(start, end) for start, end in itertools.pairwise([0, *ends])]
