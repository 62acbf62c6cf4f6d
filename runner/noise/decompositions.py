"""Spells calls as the steps that a kernel takes, ahead of torch's own decompositions.

Each is here because torch's is numerically unstable, hides a step that kernels round, or is slow. One that does not
apply gives NotImplemented.

A decomposition states no variance itself. Each of its steps gets one from that step's rule.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from runner.noise.arithmetic import Tensor
from runner.noise.call import is_inexact
from runner.tensors.torch_bridge import torch

aten = torch.ops.aten
_MOST_DIFFERENCES = 1 << 26  # No more differences than this are held in memory.
_MEAN = 1  # This is torch's code for the mean, among the reductions of a loss.


def _scaled(t: Tensor, factor: complex) -> Tensor:
    return t if factor == 1 else t * factor


def _with_bias(product: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def steps(bias: Tensor, a: Tensor, b: Tensor, *, beta: complex = 1, alpha: complex = 1) -> Tensor:
        result = _scaled(product(a, b), alpha)
        return result if beta == 0 else result + _scaled(bias, beta)

    return steps


def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Any:
    if bias is None:
        return NotImplemented
    result = aten.convolution(x, weight, None, *rest)
    return result + bias.reshape(-1, *[1] * (weight.dim() - 2))


def _convolution_backward(upstream: Tensor, *rest: Any) -> Any:
    """Makes each gradient a step of its own, since each adds up other terms."""
    *rest_of_call, wanted = rest
    if not wanted[2] and not all(wanted[:2]):
        return NotImplemented
    of_x = aten.convolution_backward(upstream, *rest_of_call, [True, False, False])[0] if wanted[0] else None
    of_weight = aten.convolution_backward(upstream, *rest_of_call, [False, True, False])[1] if wanted[1] else None
    return of_x, of_weight, upstream.sum([axis for axis in range(upstream.dim()) if axis != 1]) if wanted[2] else None


def _embedding_backward(upstream: Tensor, indices: Tensor, rows: int, padding: int, by_frequency: bool) -> Any:
    if not by_frequency:
        return NotImplemented
    counts = indices.flatten().bincount()[indices.long()]
    return aten.embedding_dense_backward(upstream / counts[..., None], indices, rows, padding, False)


def _mean(
    x: Tensor, dim: Sequence[int] | None = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    sums: Tensor = aten.sum(x, dim, keepdim, dtype=dtype)
    return sums / (x.numel() // max(sums.numel(), 1))


def _var_mean(
    x: Tensor, dim: Sequence[int] | None = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """Computes the mean first, and the variance from it in a second pass."""
    mean = _mean(x, dim, True)
    centred = x - mean
    sums: Tensor = aten.sum((centred.abs() if x.is_complex() else centred) ** 2, dim, keepdim)
    count = x.numel() // max(sums.numel(), 1) - (1 if correction is None else correction)
    return sums / max(count, 0), mean.reshape(sums.shape)


def _std_mean(*args: Any, **options: Any) -> tuple[Tensor, Tensor]:
    variance, mean = _var_mean(*args, **options)
    return variance.sqrt(), mean


def _layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    axes = list(range(x.dim() - len(shape), x.dim()))
    mean = _mean(x, axes, True)
    centred = x - mean
    rstd = (_mean(centred**2, axes, True) + eps).rsqrt()
    result = centred * rstd
    if weight is not None:
        result = result * weight
    return (result if bias is None else result + bias), mean, rstd


def _group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: int,
    channels: int,
    places: int,
    groups: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Centres the values first. In x * rstd - mean * rstd, the two errors of rstd would be taken as independent."""
    rows = x.reshape(batch, groups, channels // groups * places)
    result, mean, rstd = _layer_norm(rows, rows.shape[2:], None, None, eps)
    result = result.reshape(batch, channels, places)
    result = result if weight is None else result * weight[:, None]
    result = result if bias is None else result + bias[:, None]
    return result.reshape(x.shape), mean.squeeze(-1), rstd.squeeze(-1)


def _safe_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Any:
    """Spells attention's softmax as the plain and quicker one, from which it differs only if a whole row is masked."""
    if dtype or not x.dim() or not x.numel() or x.select(dim, 0).isneginf().any():
        return NotImplemented
    return aten._softmax(x, dim, False)


def _softmax_backward(upstream: Tensor, y: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    weighted = upstream * y
    return weighted - y * weighted.sum(dim, True)


def _soft_margin_backward(upstream: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    """Uses the sigmoid of the other sign, since a sigmoid less 1 cancels."""
    return _scaled(-target * (-target * x).sigmoid() * upstream, 1 / max(x.numel(), 1) if reduction == _MEAN else 1)


def _distances(a: Tensor, b: Tensor) -> Any:
    """Computes distances from the differences, since expanding the square cancels where two points are close."""
    if a.numel() * b.shape[-2] > _MOST_DIFFERENCES:
        return NotImplemented
    return (a.unsqueeze(-2) - b.unsqueeze(-3)).pow(2).sum(-1).sqrt()


def _logit(x: Tensor, eps: float | None = None) -> Tensor:
    clamped = x if eps is None else x.clamp(eps, 1 - eps)
    return (clamped / (1 - clamped)).log()


def _divide(a: Any, b: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None or not (is_inexact(a) or is_inexact(b)):
        return NotImplemented
    return (a / b).floor() if rounding_mode == "floor" else (a / b).trunc()


def _round(x: Tensor, *, decimals: int = 0) -> Any:
    if not decimals or not x.is_floating_point():
        return NotImplemented
    scale = 10.0 ** abs(decimals)
    return (x * scale).round() / scale if decimals > 0 else (x / scale).round() * scale


def _resize_linearly(x: Tensor, sizes: Sequence[int] | None, align_corners: bool, *factors: Any) -> Any:
    """Interpolates with a weight for each of the two pixels. Kernels round both, so they need not add up to 1."""
    if not x.is_floating_point() or not sizes or any(isinstance(factor, list) for factor in factors):
        return NotImplemented
    for axis, (count, factor) in reversed(list(enumerate(itertools.zip_longest(sizes, factors), 2))):
        size, places = x.shape[axis], torch.arange(count, dtype=x.dtype, device=x.device)
        if size == count:
            continue
        if align_corners:
            places = places * ((size - 1) / max(count - 1, 1))
        else:
            places = ((places + 0.5) * (1 / factor if factor and factor > 0 else size / count) - 0.5).clamp_min(0)
        first = places.long().clamp_max(max(size - 2, 0) if align_corners else size - 1)
        weight = (places - first).reshape(-1, *[1] * (x.dim() - axis - 1))
        x = x.index_select(axis, first) * (1 - weight) + x.index_select(axis, (first + 1).clamp_max(size - 1)) * weight
    return x.clone()


LINEAR_RESIZING = ("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d")
DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("addmm", "addmv", "baddbmm"), _with_bias(torch.matmul)),
    "addbmm": _with_bias(lambda a, b: a.transpose(0, 1).flatten(1) @ b.flatten(0, 1)),
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
    "embedding_dense_backward": _embedding_backward,
    "mean": _mean,
    "var_mean": _var_mean,
    "var": lambda *args, **options: _var_mean(*args, **options)[0],
    "std_mean": _std_mean,
    "std": lambda *args, **options: _std_mean(*args, **options)[0],
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "_safe_softmax": _safe_softmax,
    "_softmax_backward_data": _softmax_backward,
    "soft_margin_loss_backward": _soft_margin_backward,
    "_euclidean_dist": _distances,
    "logit": _logit,
    "round": _round,
    **dict.fromkeys(LINEAR_RESIZING, _resize_linearly),
    "div": _divide,
    "floor_divide": lambda a, b: _divide(a, b, rounding_mode="floor"),
}
# In these calls, the rounding to a whole number is the result, and not a coordinate.
JUMPING = frozenset({"div", "floor_divide", "round"})


def _exponentials(x: Tensor, dim: int) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the scores less their largest, their exponentials, and the sum of those. A row may be masked whole."""
    top = x.amax(dim, True)
    shifted = x - top.masked_fill(top.isinf(), 0)
    powers = shifted.exp()
    return shifted, powers, powers.sum(dim, True)


def _softmax(x: Tensor, dim: int, *_: Any) -> Any:
    return torch.div(*_exponentials(x, dim)[1:]) if x.dim() and x.numel() else NotImplemented


def _log_softmax(x: Tensor, dim: int, *_: Any) -> Any:
    """Computes x less its logsumexp, which a kernel may store."""
    if not (x.dim() and x.numel()):
        return NotImplemented
    return x - (_exponentials(x, dim)[2].log() + x.amax(dim, True))


def _triangle(keeps_lower: bool) -> Callable[..., Tensor]:
    def steps(x: Tensor, diagonal: int = 0) -> Tensor:
        above = torch.arange(x.shape[-1]) - torch.arange(x.shape[-2])[:, None]
        return x.masked_fill(above > diagonal if keeps_lower else above < diagonal, 0)

    return steps


# These have rules, which are quicker. A record spells them out, so that each sum and each mask is a step of its own.
SPELT_OUT: dict[str, Callable[..., Any]] = {
    "_softmax": _softmax,
    "_safe_softmax": _softmax,
    "_log_softmax": _log_softmax,
    "tril": lambda x, diagonal=0: _triangle(True)(x, diagonal) if x.is_floating_point() else NotImplemented,
    "triu": lambda x, diagonal=0: _triangle(False)(x, diagonal) if x.is_floating_point() else NotImplemented,
}
