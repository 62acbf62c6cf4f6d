"""Gives an aten operator another CPU kernel for the length of a block."""

import contextlib

import torch


@contextlib.contextmanager
def replaced(name, kernel):
    library = torch.library.Library("aten", "IMPL")
    library.impl(name, kernel, "CPU")
    try:
        yield
    finally:
        library._destroy()
