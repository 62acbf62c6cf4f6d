"""Kernels that work across ranks, sound and otherwise."""

import os
import signal
import time

import torch
import torch.distributed as dist


def matmul_all_reduce(x, w, fault=""):
    part = (x.float() @ w.float()).to(x.dtype)
    if fault == "hang":
        _note_process()
    if dist.get_rank() == 1:
        match fault:
            case "crash":
                os.kill(os.getpid(), signal.SIGSEGV)
            case "hang":
                time.sleep(600)
            case "absent":
                return part
            case "raise":
                raise ValueError("no such tiling")
            case "scribble":
                w.zero_()
    dist.all_reduce(part)
    return part * 1.01 if fault == "scale" and dist.get_rank() == 1 else part


def _note_process():
    with open("pids", "a") as stream:
        print(os.getpid(), file=stream)


def noting_its_process(x):
    _note_process()
    return summed(x)


def summed(x):
    total = x.clone()
    dist.all_reduce(total)
    return total


def with_a_hole(x):
    """Only rank 1 sees a value that looks unwritten, and so only it wants a second call."""
    total, out = summed(x), torch.empty_like(x)
    count = len(x) - dist.get_rank()
    out[:count] = total[:count]
    return out


def gathered(x):
    parts = [torch.empty_like(x) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, x)
    return parts


def refusing(x):
    raise ValueError("unsupported shape")


def reference_with_a_collective(x):
    dist.all_reduce(x := x.clone())
    return x
