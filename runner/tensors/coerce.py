"""Turns any tensor-like value into an Array. It imports torch only if the caller has."""

import sys
from typing import Any

import numpy as np

from runner.dtypes import find_dtype
from runner.errors import BadInput
from runner.tensors.array import Array


def as_array(value: Any) -> Array:
    """Converts a torch tensor on any device, a NumPy array or plain numbers, without a copy where that can be done."""
    if isinstance(value, Array):
        return value
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        from runner.tensors.torch_bridge import from_tensor

        return from_tensor(value)
    try:
        codes = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadInput(f"this {type(value).__name__} is not one tensor: {error}") from None
    name = codes.dtype.name
    dtype = find_dtype(name)
    if dtype is None:
        raise BadInput(f"cannot judge a {type(value).__name__} of dtype {codes.dtype}")
    return Array(codes if name == dtype.carrier else codes.view(dtype.carrier), dtype)
