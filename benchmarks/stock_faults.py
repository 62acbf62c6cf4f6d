"""Real faults of PyTorch's CPU kernels in 16 bits, each shown by a probe that needs no standard and no golden.

A probe gives a value that should be 1. Run this file to see them all.
"""

import re

import torch
from torch.nn import functional

TERMS = 4096  # ones; a sum that is kept in bf16 stops at 256, and one in fp16 at 2,048
SHAPES = {1: [4096], 2: [64, 64], 3: [16, 16, 16]}


def transposed_convolution(rank):
    def probe(dtype):
        ones = torch.ones(1, 1, *SHAPES[rank], dtype=dtype)
        return getattr(functional, f"conv_transpose{rank}d")(ones, ones).max() / TERMS

    return probe


def convolution_gradient(rank):
    def probe(dtype):
        x = torch.ones(1, 1, *(2 * size - 1 for size in SHAPES[rank]), dtype=dtype, requires_grad=True)
        getattr(functional, f"conv{rank}d")(x, torch.ones(1, 1, *SHAPES[rank], dtype=dtype)).sum().backward()
        return x.grad.max() / TERMS

    return probe


def average(dtype):
    return functional.adaptive_avg_pool3d(torch.ones(1, 1, 16, 16, 32, dtype=dtype), (1, 1, 2)).max()


def repeated_index(dtype):
    index, ones = torch.zeros(TERMS, dtype=torch.int64), torch.ones(TERMS, dtype=dtype)
    return torch.zeros(1, dtype=dtype).index_put((index,), ones, accumulate=True) / TERMS


def batches(dtype):
    ones = torch.ones(TERMS, 1, 1, dtype=dtype)
    return torch.addbmm(torch.zeros(1, 1, dtype=dtype), ones, ones) / TERMS


def repeated_row(dtype):
    table = torch.zeros(1, 1, dtype=dtype, requires_grad=True)
    functional.embedding(torch.zeros(TERMS, dtype=torch.int64), table).sum().backward()
    return table.grad / TERMS


def cosine_with_itself(dtype):
    x = torch.full((1, 4), 10, dtype=dtype)
    return functional.cosine_embedding_loss(x, x, -torch.ones(1))


def middle_pixel(dtype):
    image = torch.zeros(1, 1, 1, 4096, dtype=dtype)
    image[..., 2049] = 1
    centre = torch.tensor([[[[3 / 4096, 0]]]], dtype=dtype)
    return functional.grid_sample(image, centre, align_corners=False)


def small_gradient(dtype):
    x = torch.zeros(1, dtype=dtype, requires_grad=True)
    torch.logaddexp(x, x.detach() + 12).backward()
    return x.grad.double() / torch.tensor(-12.0).sigmoid()


IN_16_BITS = "it keeps a sum in 16 bits"
# A pattern for "NAME DIRECTION", the fault, and its probe.
FAULTS = [
    *((f"conv_?transpose{rank}d forward", IN_16_BITS, transposed_convolution(rank)) for rank in SHAPES),
    *((f"conv{rank}d backward", IN_16_BITS, convolution_gradient(rank)) for rank in SHAPES),
    (r"(adaptive_?avg_?pool3d|interpolate\.area) forward", IN_16_BITS, average),
    ("index_put_accumulate forward", IN_16_BITS, repeated_index),
    ("addbmm forward", IN_16_BITS, batches),
    ("embedding backward", IN_16_BITS, repeated_row),
    ("cosine_?embedding_?loss ", "a step overflows, and the cosine becomes 0", cosine_with_itself),
    ("grid_sample(r_2d)? ", "it works out coordinates in 16 bits", middle_pixel),
    ("logaddexp backward", "a step overflows, and the gradient becomes 0", small_gradient),
]


def shown_fault(name, direction, dtype):
    """The fault of this kernel, if its probe is off by a quarter or more."""
    for pattern, fault, probe in FAULTS:
        if re.search(pattern, f"{name} {direction}", re.IGNORECASE) and not abs(float(probe(dtype)) - 1) < 0.25:
            return fault
    return None


if __name__ == "__main__":
    for pattern, fault, probe in FAULTS:
        values = (f"{float(probe(dtype)):.3g} in {dtype}" for dtype in (torch.float32, torch.bfloat16, torch.float16))
        print(f"{pattern}: {fault}: {', '.join(values)}")
