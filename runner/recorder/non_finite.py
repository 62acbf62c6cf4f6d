"""Tells whether a call made NaN or Inf, or only passed on what it was given."""

import math
from typing import Any

import torch

from runner.recorder.case import leaves
from runner.recorder.inputs import format_of

_SUMMABLE = (torch.bfloat16, torch.float32, torch.float64)  # Sums in these dtypes all but never overflow.


def made_non_finite(arguments: list[Any], results: list[torch.Tensor]) -> str | None:
    """Says in words what a call made. An Inf among the arguments, as in a mask, accounts for Inf but not NaN."""
    suspects = [tensor for tensor in results if not _is_surely_finite(tensor)]
    if not suspects:
        return None
    made, given = _kinds(suspects), _kinds(leaves(arguments))
    if made and not given:
        return f"{' and '.join(sorted(made, reverse=True))} from finite inputs"
    return "NaN from inputs with Inf and no NaN" if "NaN" in made - given else None


def _is_surely_finite(tensor: torch.Tensor) -> bool:
    """Tests a tensor in one pass and with no temporary, because this runs after every call."""
    if not _holds_floats(tensor):
        return True
    if format_of(tensor):  # Some of an NPU's reductions refuse such a format.
        return False
    if tensor.dtype in _SUMMABLE:
        return math.isfinite(tensor.sum().item())
    if tensor.dtype == torch.float16:
        return all(math.isfinite(bound.item()) for bound in tensor.aminmax())
    return False


def _holds_floats(tensor: torch.Tensor) -> bool:
    inexact = tensor.is_floating_point() or tensor.is_complex()
    return (
        inexact and tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_meta) and tensor.numel() > 0
    )


def _kinds(values: list[Any]) -> set[str]:
    """Returns which of NaN and Inf are among these numbers and tensors."""
    kinds = set()
    for value in values:
        if isinstance(value, float):
            value = torch.tensor(value, dtype=torch.float64, device="cpu")
        if isinstance(value, torch.Tensor) and _holds_floats(value):
            value = value.cpu().bfloat16() if value.element_size() == 1 else value.cpu()
            kinds |= {name for name, test in (("NaN", torch.isnan), ("Inf", torch.isinf)) if test(value).any()}
    return kinds
