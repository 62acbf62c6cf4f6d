"""Finds where the inputs lie on a tie or a jump of the golden, by nudging them both ways."""

from collections.abc import Callable
from typing import Any

import numpy as np

from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.golden import Golden
from runner.reference.inputs import Inputs
from runner.spec.seeds import seed_for
from runner.tensors.coerce import as_array
from runner.tensors.formats import Numbers
from runner.tensors.host_tensor import HostTensor
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import widened

Edit = Callable[[str, torch.Tensor], torch.Tensor]

_NUDGE, _LEAST_NUDGE = 2.0**-44, 2.0**-90  # The first is relative, and the second is for a zero.
_JUMP = 2.0**-20  # This share of an output's largest value is far more than a smooth golden makes of a nudge.


def edited_golden(expectations: ExpectedOutputs, edit: Edit, after: Callable[[str, Any], Any] | None = None) -> Golden:
    def convert(label: str, host: HostTensor) -> torch.Tensor:
        tensor = widened(host.values, torch.float64)
        return edit(label, tensor) if host.dtype.inexact else tensor

    golden = Golden(expectations.inputs, expectations.golden.got, torch.float64, convert, after)
    if expectations.upstreams:
        golden.backward(expectations.upstreams)
    return golden


def judged_values(golden: Golden, expected: Expected) -> Numbers:
    values = as_array(golden.expected(expected.ref)).values()
    return values[expected.valid.codes] if expected.valid and values.shape == expected.valid.shape else values


class _SettledTies(torch.overrides.TorchFunctionMode):
    """Takes the nudge off the operand of a call that says how a tie ends, as rounding and a stable sort do."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        settles = getattr(func, "__name__", "") in ("round", "floor", "ceil", "trunc") or (kwargs or {}).get("stable")
        if settles and args and torch.is_tensor(args[0]) and args[0].dtype is torch.float64:
            args = (args[0].float().double() * (args[0].abs() > _LEAST_NUDGE / _NUDGE), *args[1:])
        return func(*args, **(kwargs or {}))


def _nudge(inputs: Inputs, sign: int) -> Edit:
    def nudge(label: str, tensor: torch.Tensor) -> torch.Tensor:
        source = np.random.default_rng(seed_for(inputs.seed, inputs.case.data_id, f"tie of {label}"))
        noise = torch.from_numpy(np.asarray(source.uniform(-1, 1, tuple(tensor.shape))))
        # No value grows or changes its sign, so none leaves the golden's domain; but a zero must move both ways.
        return tensor * (1 - (1 + sign * noise) * _NUDGE) + (tensor == 0) * (sign * noise * _LEAST_NUDGE)

    return nudge


def nudged_golden(expectations: ExpectedOutputs, sign: int, after: Callable[[str, Any], Any] | None = None) -> Golden:
    with _SettledTies():
        return edited_golden(expectations, _nudge(expectations.inputs, sign), after)


def jumps(first: Numbers, second: Numbers) -> Numbers:
    """Returns a mask of the elements that differ between two goldens nudged both ways. NaN in either says nothing."""
    if first.shape != second.shape:
        return np.array(True)
    if first.dtype.kind not in "fc":
        return np.asarray(first != second)
    with np.errstate(all="ignore"):
        largest = np.abs(first[np.isfinite(first)]).max(initial=0)
        return np.asarray(np.abs(first - second) > _JUMP * max(largest, 1e-2))
