"""Calls the kernels of Liger-Kernel and flash-linear-attention, and stores their results by input.

`run("geglu", a, b)` calls the sound kernel, and `run("geglu:constant", a, b)` one of its mutants. Results are stored in
the folder that TRITON_RESULTS names, if any. Triton is imported only for a result that is not there.
"""

import hashlib
import importlib
import os
import runpy
import sys
from pathlib import Path

import torch

HERE = Path(__file__).parent
sys.path.append(str(HERE))
SETS = ("first", "held-out")


def table(name):
    """The entries of all sets together, from the file of that name in each set's folder."""
    tables = [runpy.run_path(str(HERE / folder / f"{name}.py"))[name.upper()] for folder in SETS]
    return {operator: entry for one in tables for operator, entry in one.items()}


OPERATORS, MUTANTS = table("operators"), table("mutants")


def digest(*values):
    total = hashlib.sha256()
    for value in values:
        if torch.is_tensor(value):
            total.update(f"{value.dtype}{value.shape}".encode())
            total.update(value.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes())
        else:
            total.update(repr(value).encode())
    return total.hexdigest()[:16]


def folder_name(operator, mutant):
    """Holds the text of the edit and of the interpreter's mends, so that a change to either gives new results."""
    edit = MUTANTS[operator][mutant][:2] if mutant else ()
    return f"{operator}.{mutant or 'sound'}.{digest((HERE / 'interpreted.py').read_text(), *edit)}"


class Call:
    """One call of a kernel, which runs only when a result is missing from the store."""

    def __init__(self, name, args, kwargs):
        self.operator, _, self.mutant = name.partition(":")
        self.args, self.kwargs, self.results = args, kwargs, None
        self.needed = [torch.is_tensor(one) and one.requires_grad for one in args]

    def stored(self, compute, *upstream):
        if not (store := os.environ.get("TRITON_RESULTS")):
            return compute(*upstream)
        key = digest(*self.args, self.kwargs, self.needed, *upstream)
        dtype = str(self.args[0].dtype).removeprefix("torch.")
        path = Path(store, folder_name(self.operator, self.mutant), f"{dtype}-{key}.pt")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.save(compute(*upstream), path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
        return torch.load(path, map_location=self.args[0].device)

    def edit(self):
        edit = MUTANTS[self.operator][self.mutant][:2] if self.mutant else ()
        importlib.import_module("compiled" if self.args[0].is_cuda else "interpreted").edit_kernels(*edit)

    @torch.enable_grad()
    def forward(self):
        """Liger reuses the memory of its inputs and upstream gradients by design, so kernels get copies."""
        self.edit()
        copies = [one.clone() if torch.is_tensor(one) else one for one in self.args]
        self.sources = [one for one, needed in zip(self.args, self.needed, strict=True) if needed]
        results = OPERATORS[self.operator](*copies, **self.kwargs)
        self.results = [one for one in (results if isinstance(results, tuple) else [results]) if one is not None]
        return [one.detach().clone() for one in self.results]

    def backward(self, *upstream):
        if self.results is None:
            self.forward()
        self.edit()
        results, self.results = self.results, None
        return [one.clone() for one in torch.autograd.grad(results, self.sources, [one.clone() for one in upstream])]


class Stored(torch.autograd.Function):
    @staticmethod
    def forward(context, name, kwargs, *args):
        leaves = [one.detach().requires_grad_(one.requires_grad) if torch.is_tensor(one) else one for one in args]
        context.call = Call(name, leaves, kwargs)
        return tuple(context.call.stored(context.call.forward))

    @staticmethod
    def backward(context, *upstream):
        gradients = iter(context.call.stored(context.call.backward, *upstream))
        return None, None, *(next(gradients) if needed else None for needed in context.call.needed)


def run(name, *args, **kwargs):
    results = Stored.apply(name, kwargs, *args)
    return results if len(results) > 1 else results[0]
