"""Kernels that write past the end of a tensor."""

import ctypes

import torch


def _stretched(t, more):
    """`t` as one row, with `more` elements past its end: what an unmasked last block sees."""
    return t.as_strided([t.numel() + more], [1], t.storage_offset())


def square_past_the_end(x, more=16):
    """An elementwise kernel with no mask on its last block. It reads past x and writes past y."""
    y = torch.empty_like(x)
    _stretched(y, more).copy_(_stretched(x, more).square())
    return y


def _poke_after(t):
    """Writes one float just past `t`. With 15 floats in a block aligned to 64 bytes, the heap is not harmed."""
    ctypes.c_float.from_address(t.data_ptr() + 4 * t.numel()).value = 1.0
    return t


def double_and_poke(x, allocate):
    return _poke_after(getattr(torch, allocate)(x).copy_(2 * x))


class _PokeInBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, up):
        return double_and_poke(up, "empty_like")


def poke_in_backward(x):
    return _PokeInBackward.apply(x)


def poke_after_making(x, how):
    return _poke_after(getattr(torch, how)(x).copy_(2 * x))


def double_past_the_end(x):
    _stretched(x, 16).mul_(2)


def copy_past_the_end(x, y):
    _stretched(y, 16).copy_(_stretched(x, 16))
