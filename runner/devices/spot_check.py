"""Holds a golden that runs on a device against the host, call by call, so that it cannot share the kernel's fault.

A small call is made again whole. Of a large one only a sample is: a few places along each axis that it works along
independently, the first and the last among them.
"""

from typing import Any

from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import DispatchMode, operator_name, schema_of, tree_flatten, tree_map

Tensor = torch.Tensor
Axes = list[int]  # A tensor is sampled along these axes.

_SMALL = 1 << 16  # A call with up to this many elements in all is small.
_PLACES = 5  # This many places are sampled along each axis.
_UNWRITTEN = ("empty", "new_empty", "resize_", "set_", "_local_scalar_dense")
_COPYING = frozenset({"clone", "_to_copy", "copy_", "masked_fill", "masked_fill_", "fill_", "zero_"})
_PRODUCTS = frozenset({"mm", "bmm", "addmm", "baddbmm"})
_ALONG_DIM = frozenset(
    {"sum", "mean", "amax", "amin", "var", "std", "logsumexp", "linalg_vector_norm", "any", "all", "cumsum"}
    | {"_softmax", "_safe_softmax", "_log_softmax", "_softmax_backward_data", "_log_softmax_backward_data"}
)


class DeviceDisagrees(Exception):
    """The device and the host give different results for one of the golden's calls."""


class SpotCheck(DispatchMode):
    """Raises DeviceDisagrees at the first call whose result is not the host's."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, operator_name(func).removeprefix("aten::")
        tensors = [leaf for leaf in tree_flatten((args, kwargs))[0] if isinstance(leaf, Tensor)]
        is_view = func.is_view or torch.Tag.inplace_view in func.tags or name == "_unsafe_view"
        if is_view or name.startswith(_UNWRITTEN):
            return func(*args, **kwargs)
        axes = _axes_of(func, name, args, kwargs, tensors) if sum(t.numel() for t in tensors) > _SMALL else None
        sampled = axes or {}

        def on_host(value: Any) -> Any:
            if isinstance(value, torch.device):
                return torch.device("cpu")
            return (
                _sample(value, sampled.get(id(value), [])).to("cpu", copy=True) if isinstance(value, Tensor) else value
            )

        # They are copied before a call in place changes them.
        host_args, host_kwargs = tree_map(on_host, (args, kwargs))
        result = func(*args, **kwargs)
        expected = func(*host_args, **host_kwargs)
        for got, wanted in zip(tree_flatten(result)[0], tree_flatten(expected)[0], strict=True):
            if isinstance(got, Tensor):
                got = _sample(got, _axes_of_result(got, wanted) if axes else []).cpu()
                if not _agree(got, wanted):
                    raise DeviceDisagrees(f"the device and the host disagree on {name}")
        return result


def _places(size: int, device: torch.device) -> Tensor:
    inner = [size * step // (_PLACES - 1) + step for step in range(1, _PLACES - 1)]
    return torch.tensor([0, *(min(place, size - 1) for place in inner), size - 1], device=device)


def _sample(t: Tensor, axes: Axes) -> Tensor:
    for axis in axes:
        if t.shape[axis] > _PLACES:
            t = t.index_select(axis, _places(t.shape[axis], t.device))
    return t


def _axes_of_result(got: Tensor, wanted: Tensor) -> Axes:
    return [axis for axis in range(got.dim()) if got.dim() == wanted.dim() and got.shape[axis] != wanted.shape[axis]]


def _axes_of(func: Any, name: str, args: Any, kwargs: Any, tensors: list[Tensor]) -> dict[int, Axes] | None:
    """Returns the axes along which each operand can be sampled, by its id, or None if the call must be made whole."""

    def but(t: Tensor, *kept: int) -> Axes:
        return [axis for axis in range(t.dim()) if axis not in {dim % t.dim() for dim in kept}]

    named = dict(zip((parameter.name for parameter in schema_of(func).arguments), args, strict=False)) | kwargs
    if torch.Tag.pointwise in func.tags or name in _COPYING:
        return {id(t): but(t) for t in tensors}
    if name in _PRODUCTS and len({id(t) for t in tensors}) == len(tensors):
        *bias, left, right = tensors
        return {id(left): but(left, -1), id(right): but(right, -2), **{id(t): but(t) for t in bias}}
    if name in _ALONG_DIM and named.get("dim") not in (None, [], ()):
        dims = named["dim"] if isinstance(named["dim"], list | tuple) else [named["dim"]]
        return {id(t): but(t, *dims) for t in tensors}
    if name in ("convolution", "native_layer_norm", "_fused_rms_norm") and (
        name == "convolution" or len(args[1]) < args[0].dim()
    ):
        return {id(args[0]): [0]}
    return None


def _agree(got: Tensor, wanted: Tensor) -> bool:
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return False
    if not (wanted.is_floating_point() or wanted.is_complex()) or not wanted.numel():
        return torch.equal(got, wanted)
    tolerance = min(torch.finfo(wanted.dtype).eps * 2**16, 2**-12)
    got, wanted = (side.to(torch.complex128 if side.is_complex() else torch.float64) for side in (got, wanted))
    typical = float(wanted.abs().nan_to_num(0, 0).mean())
    return torch.allclose(got, wanted, tolerance, tolerance * typical, equal_nan=True)
