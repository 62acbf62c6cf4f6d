"""Triton kernels, sound and not, for the tests that need a GPU."""

import torch
import triton
import triton.language as tl


@triton.jit
def _double(source, target, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, 2 * tl.load(source + at, at < count), at < count)


def double(x, extra=0):
    result = torch.empty_like(x)
    _double[(triton.cdiv(x.numel() + 1, 128),)](x, result, x.numel() + extra, 128)
    return result


@torch.library.custom_op("gpu::forgets", mutates_args=())
def forgets(x: torch.Tensor) -> torch.Tensor:
    return torch.empty_like(x)
