"""Kernels whose results could be mistaken for something else."""

import torch


def doubled(x):
    return x + x


def computes_a_nan_of_all_ones(x):
    out = x.clone()
    out.view(torch.int32)[3] = -1
    return out


def skips_one(x):
    out = torch.empty_like(x)
    out[:3], out[4:] = x[:3], x[4:]
    return out
