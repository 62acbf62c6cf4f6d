"""What the tables of every set are written with.

A set's OPERATORS holds a function for each operator. Its MUTANTS holds, for each operator and name, a text in the
kernels and what replaces it. A third item marks a fault that exists only in 16 bits.
"""

import importlib

NARROW = "dtype != fp32"


def times(text, factor):
    return text, f"{text} * {factor}"


def liger(module, name, prefix="Liger"):
    def call(*args):
        found = importlib.import_module(f"liger_kernel.ops.{module}")
        if module == "dyt" and not args[0].is_cuda:  # Its backward pass must count the cores of some accelerator.
            found.infer_device, found.get_npu_core_count = lambda: "npu", lambda: 3
        return getattr(found, f"{prefix}{name}Function").apply(*args)

    return call


def fla(module, name):
    return lambda *args, **kwargs: getattr(importlib.import_module(f"fla.{module}"), name)(*args, **kwargs)


def first(function):
    return lambda *args, **kwargs: function(*args, **kwargs)[0]
