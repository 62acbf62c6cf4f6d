"""Carries noise through the expression language's NumPy functions: round_to, encode, decode and pack_int4.

These turn values into codes or back, so an error either changes nothing or gives another code. A value is in doubt if
rounding could do that. Each rule calls the function again on moved operands, and takes the variance from the squared
change of the result.
"""

import functools
from dataclasses import replace
from typing import Any

from runner.dtypes import dtype_named
from runner.noise import pointwise
from runner.noise.arithmetic import Variance, square
from runner.noise.call import AtenCall, Rule
from runner.noise.decomposing import Decomposing
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import Library


def _of_rounding(call: AtenCall) -> Variance:
    """Returns the variance of a rounding, in which a value near a boundary may go either way."""
    is_integer = not dtype_named(call.args[1] if len(call.args) > 1 else call.kwargs.get("dtype", "int4")).inexact
    return pointwise.moved(call, call.args[0], (call.read_for_cast if is_integer else call.read)(call.args[0]))


def _of_packing(call: AtenCall) -> Variance:
    """Returns the variance of the codes that encode or pack_int4 gives.

    A byte or a word is in doubt if a value in it is. Any other code may then stand there.
    """
    values, out = call.args[0], call.out
    if out.shape == values.shape:
        return _of_rounding(call)
    variance = call.read_for_cast(values) if call.name == "pack_int4" else call.read(values)
    if variance is None:
        return None
    step = (6 * variance.sqrt()).nan_to_num(0, 0, 0)
    # Whole numbers are taken to be int4.
    low, high = (-torch.inf, torch.inf) if values.is_floating_point() else (-8, 7)
    others = [call.replacing(values, (values + shift).clamp(low, high)).double() for shift in (step, -step)]
    return torch.maximum(*(square(other - out) for other in others)) / 9


def _of_decoding(call: AtenCall) -> Variance:
    """Returns the variance of decoded values, where a code that is in doubt may be one of its neighbours."""
    codes = call.args[0]
    variance = call.carried(codes)
    if variance is None:
        return None
    doubtful = (variance > 0).to(torch.uint8)
    steps = [doubtful] if call.out.shape == codes.shape else [doubtful, 16 * doubtful]
    as_bytes = codes.view(torch.uint8) if codes.element_size() == 1 else codes
    others = [call.replacing(codes, other) for step in steps for other in (as_bytes + step, as_bytes - step)]
    changes = torch.stack([square(other - call.out).nan_to_num(0, 0, 0) for other in others])
    return changes.amax(0) / 9


_RULES: dict[str, Rule] = {
    "helper.round_to": _of_rounding,
    "helper.encode": _of_packing,
    "helper.pack_int4": _of_packing,
    "helper.decode": _of_decoding,
}


class TracedLibrary(Library):
    """Gives a golden that runs under a tracer the functions of its expressions, with a rule for each of those above."""

    def __init__(self, tracer: Decomposing, device: str = "cpu") -> None:
        super().__init__(device)
        self.tracer = tracer

    def resolve(self, symbol: str) -> Any:
        found = super().resolve(symbol)
        return functools.partial(self._call, symbol, found) if symbol in _RULES else found

    def _call(self, symbol: str, function: Any, /, values: Any, *args: Any, **options: Any) -> Any:
        dtype = dtype_named(args[0] if args else options.get("dtype", "int4"))
        arithmetic = self.tracer.arithmetic  # What follows may run on the hardware for that format.
        self.tracer.arithmetic = replace(arithmetic, formats=arithmetic.formats | {dtype})
        return self.tracer.outside(symbol.removeprefix("helper."), function, _RULES[symbol], values, *args, **options)
